// Numbers, colours and elements. Names reach the page only through element() and the canvas.

/**
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} contents
 */
function element(tag, className, ...contents) {
    const made = document.createElement(tag);
    made.className = className;
    made.append(...contents);
    return made;
}

const numberFormat = new Intl.NumberFormat('en-US', { maximumFractionDigits: 2 });

/** @param {number} microseconds */
function formatTime(microseconds) {
    /** @type {[string, number, number][]} the unit, its size, and where it takes over */
    const units = [['h', 3600e6, 2], ['min', 60e6, 2], ['s', 1e6, 0.9995], ['ms', 1e3, 0.9995]];
    for (const [name, size, least] of units) {
        const value = microseconds / size;
        if (value >= least)
            return `${value.toFixed(Number(value < 9.995) + Number(value < 99.95))} ${name}`;
    }
    return `${microseconds.toFixed(0)} \u00b5s`;
}

/** @param {number} count */
function formatBareCount(count) {
    return data.unit === 'microseconds' ? formatTime(count) : numberFormat.format(count);
}

/** @param {number} count */
function formatCount(count) {
    if (data.unit === 'microseconds')
        return formatTime(count);
    return `${numberFormat.format(count)} ${count === 1 ? data.unit.slice(0, -1) : data.unit}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
    const percent = whole ? part / whole * 100 : 0;
    return percent > 0 && percent < 0.005 ? '<0.01%' : `${percent.toFixed(percent < 10 ? 2 : 1)}%`;
}

/** @param {number} value in the comparison's unit */
function formatCompared(value) {
    const { unit } = /** @type {Comparison} */ (data.comparison);
    if (unit === '%')
        return `${value.toFixed(2)}%`;
    return unit === 'events/s' ? numberFormat.format(value) : value.toFixed(value && value < 0.001 ? 5 : 3);
}

/** @param {number[]} counts before and after */
function scaled(counts) {
    const { scale } = /** @type {Comparison} */ (data.comparison);
    return [counts[0] * scale[0], counts[1] * scale[1]];
}

/** @param {number[]} counts before and after */
function formatChange(counts) {
    const change = significantChange(counts), [from, to] = scaled(counts);
    if (!change)
        return '';
    const sign = change > 0 ? '+' : '\u2212';
    const ratio = !from ? 'new' : !to ? 'gone' : `${sign}${Math.abs(change / from * 100).toFixed(0)}%`;
    return `${sign}${formatCompared(Math.abs(change))} (${ratio})`;
}

/** @param {number[]} counts before and after */
function describeCounts(counts) {
    if (data.comparison) {
        const [from, to] = scaled(counts).map(formatCompared);
        const unit = data.comparison.unit === '%' ? '' : ` ${data.comparison.unit}`;
        const change = formatChange(counts) || (from === to ? '' : 'within noise');
        return `${from} \u2192 ${to}${unit}${change && ', '}${change}`;
    }
    if (!counts[0])
        return 'nothing';
    const time = data.period && data.unit === 'samples' ? ` \u00b7 ${formatTime(counts[0] * data.period / 1e3)}` : '';
    return `${formatShare(counts[0], before.total[0])} \u00b7 ${formatCount(counts[0])}${time}`;
}

/** In the order of Kind. A frame's hue lies within `spread` of `hue`, by its name. */
const KIND_STYLES = [
    { label: 'user', hue: 32, spread: 13, saturation: 90 },
    { label: 'kernel', hue: 212, spread: 8, saturation: 74 },
    { label: 'inlined', hue: 174, spread: 7, saturation: 50 },
    { label: 'JIT', hue: 98, spread: 14, saturation: 52 },
    { label: 'waiting', hue: 260, spread: 12, saturation: 66 },
    { label: 'process', hue: 216, spread: 0, saturation: 13 },
    { label: 'incomplete stack', hue: 340, spread: 0, saturation: 84 },
];

function isDark() {
    return document.documentElement.classList.contains('dark');
}

/** @param {string} name a property of page.css */
function themeValue(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {number} kind
 * @param {number} shade from -1 to 1
 */
function kindColor(kind, shade) {
    const { hue, spread, saturation } = KIND_STYLES[kind];
    const grey = Number(kind === Kind.PROCESS);
    return isDark() ? `hsl(${hue + spread * shade} ${saturation * 0.76}% ${61 + 3 * grey}%)`
        : `hsl(${hue + spread * shade} ${saturation}% ${73 + 12 * grey}%)`;
}

/** @param {number} frame */
function frameColor(frame) {
    const name = data.names[frame];
    let hash = 0;
    for (let i = 0; i < name.length; i++)
        hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
    // Eight shades, since the canvas is much faster with colours that it has parsed before.
    return kindColor(data.kinds[frame], ((hash >> 29) + 0.5) / 3.5);
}

/** @param {number} strength from -1 for gone, through 0 for the same, to 1 for new */
function changeColor(strength) {
    if (!strength)
        return isDark() ? 'hsl(216 8% 60%)' : 'hsl(216 13% 89%)';
    const hue = strength > 0 ? 4 : 213, size = Math.abs(strength);
    return isDark() ? `hsl(${hue} ${28 + 52 * size}% 64%)` : `hsl(${hue} 86% ${88 - 21 * size}%)`;
}

const MATCH_COLOR = '#d97ef2';
/** Frames are light in both themes. */
const LABEL_COLOR = '#14171c';

/** @param {Box} box */
function boxColor(box) {
    if (!data.comparison)
        return frameColor(box.frame);
    return changeColor(significantChange(box.total) / Math.max(...scaled(box.total)));
}

/** @param {string} color */
function swatch(color) {
    const made = element('span', 'swatch');
    made.style.background = color;
    return made;
}

/**
 * Sizes the canvas for the screen's pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
function prepareCanvas(canvas) {
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height)
        Object.assign(canvas, { width, height });
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    context.textBaseline = 'middle';
    return context;
}
