// The view's state, which lives in the URL, and the controls that change it.

/** Every value is text, and empty by default. */
const INITIAL_STATE = {
    view: '', zoom: '', fn: '', q: '', task: '', range: '', width: '', order: '', sort: '', theme: '',
};

/** @typedef {typeof INITIAL_STATE} State */

let state = INITIAL_STATE;

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const MENUS = /** @type {const} */ (['task', 'width', 'order']);

const graph = new FlameGraph((box, join) => join ? joinFunction(box.frame) : zoomTo(box));
const table = new FunctionTable(sort => update({ sort }), frame => joinFunction(frame, 'callers'));
const timeline = new Timeline((range, final) =>
    update({ range: range ? range.join('-') : '' }, final ? 'push' : 'none'));

/**
 * Remembers the last result of `compute` until one of the named parts of the state changes.
 * @template T
 * @param {(keyof State)[]} keys
 * @param {() => T} compute
 */
function derived(keys, compute) {
    /** @type {{key: string, value: T} | null} */
    let last = null;
    return () => {
        const key = JSON.stringify(keys.map(name => state[name]));
        if (!last || last.key !== key)
            last = { key, value: compute() };
        return last.value;
    };
}

/** @returns {TimeRange} */
function chosenRange() {
    const [from, to] = state.range.split('-').map(Number);
    return from < to && !byId('timeline').hidden ? [from, to] : null;
}

function joinedFunction() {
    return functionOf[Number(state.fn)] || 0;
}

const countTree = derived(['task', 'range'], () => recount(chooseTasks(state.task), timeline.windowsIn(chosenRange())));
const currentFunctions = derived(['task', 'range'], countFunctions);

const currentRoot = derived(['task', 'range', 'view', 'fn', 'width', 'order'], () => {
    const [first, second] = data.comparison ? data.comparison.scale : [1, 0];
    const weights = [state.width === 'after' && second ? 0 : first, state.width === 'before' ? 0 : second];
    return makeRoot({ inverted: state.view === 'callers', weights, byName: state.order === 'name' }, joinedFunction());
});

const currentMatches = derived(['task', 'range', 'q'], () => {
    try {
        return state.q ? search(state.q) : null;
    } catch (error) {
        if (error instanceof SyntaxError)
            return null;
        throw error;
    }
});

const TIMELINE_KIND = data.unit === 'microseconds' ? Kind.STATE : Kind.KERNEL;

const countTimeline = derived(['task', 'q'], () => {
    const matches = currentMatches();
    timeline.recount(chooseTasks(state.task),
        frame => matches ? matches.frames[frame] : data.kinds[frame] === TIMELINE_KIND);
});

function renderChips() {
    const range = chosenRange();
    /** @type {[string, Partial<State>][]} */
    const chips = [];
    if (range)
        chips.push([range.map(time => timeline.formatClock(time)).join(' \u2013 '), { range: '' }]);
    if (joinedFunction() && state.view !== 'table')
        chips.push([data.names[joinedFunction()], { fn: '', zoom: '' }]);
    if (state.zoom && state.view !== 'table')
        chips.push(['Zoomed', { zoom: '' }]);
    byId('chips').replaceChildren(...chips.map(([label, undo]) => {
        const chip = element('button', '', element('span', '', label));
        chip.addEventListener('click', () => update(undo));
        return chip;
    }));
}

function renderLegend() {
    const entries = data.comparison
        ? [['more', changeColor(0.8)], ['less or gone', changeColor(-0.8)], ['within noise', changeColor(0)]]
        : KIND_STYLES.flatMap(({ label }, kind) =>
            kind !== Kind.PROCESS && data.kinds.includes(kind) ? [[label, kindColor(kind, 0)]] : []);
    byId('legend').replaceChildren(...entries.map(([label, color]) => element('span', '', swatch(color), label)));
}

function renderControls() {
    const matches = currentMatches(), isTable = state.view === 'table';
    for (const tab of byId('views').querySelectorAll('button'))
        tab.setAttribute('aria-pressed', String(tab.value === (state.view || 'flame')));
    for (const name of MENUS)
        /** @type {HTMLSelectElement} */ (byId(name)).value = state[name];
    byId('order').hidden = isTable;
    byId('width').hidden = isTable || !data.comparison;
    searchBox.value = state.q;
    byId('matched').className = state.q && !matches ? 'invalid' : '';
    byId('matched').textContent = matches ? `Matched ${describeCounts(matches.counts)}`
        : state.q && 'Not a regular expression';
    renderChips();
    renderLegend();
}

function render() {
    document.documentElement.classList.toggle('dark', state.theme ? state.theme === 'dark' : prefersDark.matches);
    countTree();
    countTimeline();
    renderControls();
    timeline.show(chosenRange(), currentMatches() ? MATCH_COLOR : kindColor(TIMELINE_KIND, 0));

    const isTable = state.view === 'table';
    byId('graph').hidden = isTable;
    byId('table').hidden = !isTable;
    byId('empty').hidden = isTable || currentRoot().width > 0;
    if (isTable) {
        graph.setCursor(null);
        table.show(currentFunctions(), state.sort, currentMatches());
    } else {
        graph.show(currentRoot().follow(state.zoom.split('.').map(Number)), currentMatches());
    }
}

/**
 * @param {Partial<State>} changes
 * @param {'push' | 'replace' | 'none'} record what to do to the browser's history
 */
function update(changes, record = 'push') {
    state = { ...state, ...changes };
    render();
    const hash = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
    if (record !== 'none' && hash !== (location.hash || '#'))
        history[record === 'push' ? 'pushState' : 'replaceState'](null, '', hash);
}

function readLocation() {
    state = { ...INITIAL_STATE, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
    render();
}

/** @param {Box | null} box */
function zoomTo(box) {
    if (box)
        update({ zoom: box.path.join('.') });
}

/**
 * @param {number} frame
 * @param {string} view
 */
function joinFunction(frame, view = state.view) {
    update({ fn: frame ? String(functionOf[frame]) : '', zoom: '', view });
}

/** @param {string} name */
function showView(name) {
    const view = name === 'flame' ? '' : name;
    if (view !== state.view)
        update({ view, zoom: '' });
}

function undoOne() {
    const key = /** @type {const} */ (['zoom', 'fn', 'q', 'range', 'task']).find(name => state[name]);
    if (key)
        update({ [key]: '' });
}

/**
 * @param {number} across
 * @param {number} down
 */
function move(across, down) {
    if (state.view === 'table')
        table.moveCursor(down);
    else
        graph.moveCursor(across, down);
}

function toggleTheme() {
    update({ theme: isDark() ? 'light' : 'dark' }, 'replace');
}

function showHelp() {
    /** @type {HTMLDialogElement} */ (byId('help')).showModal();
}

function activate() {
    if (state.view !== 'table')
        zoomTo(graph.cursor);
    else if (document.activeElement instanceof HTMLTableRowElement)
        document.activeElement.click();
}

/** @type {[string[], () => unknown][]} */
const KEYS = [
    [['1'], () => showView('flame')],
    [['2'], () => showView('callers')],
    [['3'], () => showView('table')],
    [['ArrowLeft', 'h'], () => move(-1, 0)],
    [['ArrowRight', 'l'], () => move(1, 0)],
    [['ArrowUp', 'k'], () => move(0, -1)],
    [['ArrowDown', 'j'], () => move(0, 1)],
    [['Enter'], activate],
    [['Backspace'], () => zoomTo(graph.zoomed && graph.zoomed.parent)],
    [['Escape'], undoOne],
    [['f'], () => graph.cursor && joinFunction(graph.cursor.frame)],
    [['c'], () => graph.cursor && navigator.clipboard.writeText(data.names[graph.cursor.frame])],
    [['/'], () => { searchBox.focus(); searchBox.select(); }],
    [['n'], () => graph.moveToMatch(1)],
    [['N'], () => graph.moveToMatch(-1)],
    [['d'], toggleTheme],
    [['?'], showHelp],
];

/** @param {KeyboardEvent} event */
function press(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    if (target === searchBox && (event.key === 'Enter' || event.key === 'Escape')) {
        searchBox.blur();
        return event.key === 'Enter' ? graph.moveToMatch(1) : update({ q: '' }, 'replace');
    }
    const binding = KEYS.find(([keys]) => keys.includes(event.key));
    const forControl = target.closest(event.key === 'Enter' ? 'button, select, input' : 'select, input, dialog');
    if (!binding || forControl || event.ctrlKey || event.metaKey || event.altKey)
        return undefined;
    event.preventDefault();
    if (/^(Arrow|[hjklnN]$)/.test(event.key) && state.view !== 'table')
        byId('graph').focus();
    return binding[1]();
}

function fillTaskMenu() {
    const weights = data.tasks.map(() => 0), all = chooseTasks('');
    for (const window of data.windows)
        eachCount(window, all, (stack, count) => { weights[data.stacks[2 * stack + 1]] += count; });
    const whole = weights.reduce((sum, weight) => sum + weight, 0);

    const menu = byId('task');
    menu.append(new Option('All processes', ''));
    const groups = { comm: 'Process', unit: 'Unit', pod: 'Pod', container: 'Container', thread: 'Thread', pid: 'PID' };
    for (const [label, heading] of Object.entries(groups)) {
        /** @type {Map<string, number>} */
        const values = new Map();
        data.tasks.forEach((task, id) =>
            task[label] && values.set(task[label], (values.get(task[label]) || 0) + weights[id]));
        const options = [...values].filter(([, weight]) => weight > 0).sort((a, b) => b[1] - a[1]).slice(0, 200);
        const narrows = options.some(([, weight]) => weight < whole * (1 - 1e-9));
        if (narrows && !(data.comparison && label === 'pid')) {
            menu.append(Object.assign(element('optgroup', '', ...options.map(([value, weight]) =>
                new Option(`${value} (${formatShare(weight, whole)})`, `${label}:${value}`))), { label: heading }));
        }
    }
    menu.hidden = menu.childElementCount === 1;
}

function start() {
    document.title = byId('title').textContent = data.title;
    byId('facts').append(...data.facts.map(fact => element('div', '', fact)));
    fillTaskMenu();

    for (const tab of byId('views').querySelectorAll('button'))
        tab.addEventListener('click', () => showView(tab.value));
    for (const name of MENUS)
        byId(name).addEventListener('change', event =>
            update({ [name]: /** @type {HTMLSelectElement} */ (event.target).value }));
    searchBox.addEventListener('input', () => update({ q: searchBox.value }, 'replace'));
    byId('theme').addEventListener('click', toggleTheme);
    byId('show-help').addEventListener('click', showHelp);
    document.addEventListener('keydown', press);
    prefersDark.addEventListener('change', render);
    addEventListener('resize', render);
    addEventListener('popstate', readLocation);
    readLocation();
}

start();
