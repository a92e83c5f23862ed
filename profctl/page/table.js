// The table of functions.

const ROWS_AT_A_TIME = 200;

/**
 * @typedef {{frame: number, node: number, self: number[], total: number[]}} FunctionRow
 *
 * @typedef {object} Column
 * @property {string} key
 * @property {string} label
 * @property {string} className
 * @property {(row: FunctionRow) => number | string} value what it sorts by
 * @property {(row: FunctionRow) => HTMLElement} cell
 */

/**
 * As in functions.c, a wait is the own time of the last user function on its stack.
 * @param {number} leaf
 */
function findOwner(leaf) {
    if (data.kinds[tree.frame[leaf]] !== Kind.STATE)
        return leaf;
    let node = tree.caller[leaf];
    while (data.kinds[tree.frame[node]] === Kind.KERNEL)
        node = tree.caller[node];
    return node;
}

function countFunctions() {
    /** @type {FunctionRow[]} */
    const rows = data.names.map((_, frame) => ({ frame, node: 0, self: [0, 0], total: [0, 0] }));
    const countedUntil = new Int32Array(rows.length);
    for (let node = 1; node < tree.size; node++) {
        const row = rows[functionOf[tree.frame[node]]];
        if (node >= countedUntil[row.frame]) {
            countedUntil[row.frame] = tree.end[node];
            row.total[0] += before.total[node];
            row.total[1] += after.total[node];
        }
        if (!row.node || after.self[node] > after.self[row.node])
            row.node = node;
        if (before.self[node] || after.self[node]) {
            const { self } = rows[functionOf[tree.frame[findOwner(node)]]];
            self[0] += before.self[node];
            self[1] += after.self[node];
        }
    }
    // In folded text from other tools, the first element may well be a function.
    const lastKind = data.tasks.some(task => task.pid) ? Kind.STATE : Kind.PROCESS;
    return rows.filter(row => (data.kinds[row.frame] <= lastKind ? row.total : row.self).some(Boolean));
}

/**
 * @param {'self' | 'total'} key
 * @param {string} label
 * @returns {Column[]}
 */
function countColumns(key, label) {
    if (data.comparison)
        return comparedColumns(key, label);
    return [{
        key, label, className: 'number', value: row => row[key][0],
        cell: row => {
            const count = row[key][0];
            const cell = element('td', 'number', element('span', 'faint', formatBareCount(count)), ' ',
                element('small', '', formatShare(count, before.total[0])));
            cell.style.setProperty('--share', `${count / before.total[0] * 100}%`);
            return cell;
        },
    }];
}

/**
 * @param {'self' | 'total'} key
 * @param {string} label
 * @returns {Column[]}
 */
function comparedColumns(key, label) {
    /** @type {Column[]} */
    const columns = ['before', 'after'].map((name, side) => ({
        key: `${key}-${name}`, label: `${label} ${name}`, className: 'number narrow',
        value: row => row[key][side],
        cell: row => element('td', 'number faint', formatCompared(scaled(row[key])[side])),
    }));
    return columns.concat({
        key, label: `${label} change`, className: 'number',
        value: row => Math.abs(significantChange(row[key])),
        cell: row => element('td', `number ${significantChange(row[key]) > 0 ? 'more' : 'less'}`,
            formatChange(row[key])),
    });
}

/** @param {FunctionRow} row */
function placeOfRow(row) {
    const { source, object } = placesOf(row.node);
    return source || object;
}

/** @returns {Column[]} */
function makeColumns() {
    /** @type {Column[]} */
    const columns = [...countColumns('self', 'Self'), ...countColumns('total', 'Total'), {
        key: 'name', label: 'Function', className: 'name', value: row => data.names[row.frame],
        cell: row => Object.assign(
            element('td', 'name', swatch(kindColor(data.kinds[row.frame], 0)), data.names[row.frame]),
            { title: data.names[row.frame] }),
    }];
    if (data.places.length > 1) {
        columns.push({
            key: 'place', label: 'Where', className: 'place', value: placeOfRow,
            cell: row => Object.assign(element('td', 'place', placeOfRow(row).replace(/.*\//, '')),
                { title: placeOfRow(row) }),
        });
    }
    return columns;
}

class FunctionTable {
    /**
     * @param {(sort: string) => void} sortBy
     * @param {(frame: number) => void} choose
     */
    constructor(sortBy, choose) {
        this.choose = choose;
        this.columns = makeColumns();
        /** @type {FunctionRow[]} */
        this.rows = [];
        this.headings = this.columns.map(({ key, label, className }) => {
            const button = element('button', '', label);
            button.addEventListener('click', () => sortBy(this.sort === key ? `-${key}` : key));
            return element('th', className, button);
        });
        this.sort = '';
        byId('columns').append(...this.headings);
        byId('more').addEventListener('click', () => this.showMore());
    }

    /**
     * @param {FunctionRow[]} rows
     * @param {string} sort a column's key, after a minus to reverse it
     * @param {Matches | null} matches
     */
    show(rows, sort, matches) {
        const reversed = sort.startsWith('-'), wanted = sort.slice(Number(reversed)) || 'self';
        const column = this.columns.find(({ key }) => key === wanted) || this.columns[0];
        const numeric = column.className.includes('number');
        this.sort = reversed ? sort : column.key;
        this.headings.forEach((heading, i) => heading.setAttribute('aria-sort',
            this.columns[i] !== column ? 'none' : numeric === reversed ? 'ascending' : 'descending'));

        this.rows = rows
            .filter(row => !matches || matches.frames[row.frame])
            .map(row => ({
                row, value: column.value(row),
                tie: data.comparison ? Math.abs(significantChange(row.total)) : row.total[0],
            }))
            .sort((a, b) => (reversed ? -1 : 1) *
                (numeric ? Number(b.value) - Number(a.value) : compareText(String(a.value), String(b.value))) ||
                b.tie - a.tie || b.row.self[1] - a.row.self[1])
            .map(({ row }) => row);
        byId('rows').replaceChildren();
        byId('status').textContent = `${numberFormat.format(this.rows.length)} functions. Click one for its callers.`;
        this.showMore();
    }

    showMore() {
        const body = byId('rows'), shown = body.childElementCount;
        for (const row of this.rows.slice(shown, shown + ROWS_AT_A_TIME)) {
            const line = element('tr', '', ...this.columns.map(column => column.cell(row)));
            line.tabIndex = 0;
            line.addEventListener('click', () => this.choose(row.frame));
            body.append(line);
        }
        const left = this.rows.length - body.childElementCount;
        byId('more').hidden = !left;
        byId('more').textContent = `Show more (${numberFormat.format(left)} left)`;
    }

    /** @param {number} down */
    moveCursor(down) {
        const lines = /** @type {HTMLElement[]} */ ([...byId('rows').children]);
        const line = lines[Math.max(lines.findIndex(each => each === document.activeElement) + down, 0)];
        if (line)
            line.focus();
    }
}
