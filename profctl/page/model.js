'use strict';

// The profile that html.c embeds, and its counts under the reader's filters.

/**
 * @typedef {object} TimeWindow
 * @property {number} start
 * @property {number} end
 * @property {number} lost
 * @property {number} side 1 for the second profile of a comparison
 * @property {number[]} counts stack, count, stack, count, ...
 *
 * @typedef {object} Comparison see comparison.h
 * @property {string} unit
 * @property {number[]} scale
 * @property {number[]} quantum
 * @property {number} threshold
 *
 * @typedef {object} ProfileData
 * @property {string} title
 * @property {string[]} facts
 * @property {string} unit
 * @property {number} period nanoseconds for each count, or 0
 * @property {Comparison} [comparison]
 * @property {string[]} names by frame
 * @property {number[]} kinds by frame
 * @property {string[]} places
 * @property {number[]} sites frame, source place, object's place, ...
 * @property {number[]} nodes callers first: site, levels up from the node before, ...
 * @property {Record<string, string>[]} tasks
 * @property {number[]} stacks leaf, task, ...
 * @property {TimeWindow[]} windows
 */

/** @param {string} id */
function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {ProfileData} */
const data = JSON.parse(String(byId('profile').textContent));

const Kind = { USER: 0, KERNEL: 1, INLINED: 2, JIT: 3, STATE: 4, PROCESS: 5, INCOMPLETE: 6 };

/** Nodes are in depth-first order, so those below `node` are the ones before `end[node]`. */
function buildTree() {
    const size = data.nodes.length / 2;
    const caller = new Int32Array(size), end = new Int32Array(size), frame = new Int32Array(size);
    for (let node = 1; node < size; node++) {
        let above = node - 1;
        for (let up = data.nodes[2 * node + 1]; up > 0; up--)
            above = caller[above];
        caller[node] = above;
        frame[node] = data.sites[3 * data.nodes[2 * node]];
    }
    for (let node = size - 1; node >= 0; node--) {
        end[node] = Math.max(end[node], node + 1);
        end[caller[node]] = Math.max(end[caller[node]], end[node]);
    }
    return { size, caller, end, frame };
}

const tree = buildTree();

/** By frame: the frame that stands for its function, whether inlined or not. */
function findFunctions() {
    /** @type {Map<string, number>} */
    const separate = new Map();
    data.names.forEach((name, frame) => data.kinds[frame] === Kind.USER && separate.set(name, frame));
    return data.names.map((name, frame) =>
        data.kinds[frame] === Kind.INLINED && separate.get(name) || frame);
}

const functionOf = findFunctions();

/** @param {number} node */
function placesOf(node) {
    const site = 3 * data.nodes[2 * node];
    return { source: data.places[data.sites[site + 1]], object: data.places[data.sites[site + 2]] };
}

/** By node, for each profile. A lone profile is both sides, so most code need not care. */
const sides = (data.comparison ? [0, 1] : [0]).map(() =>
    ({ self: new Float64Array(tree.size), total: new Float64Array(tree.size) }));
const before = sides[0], after = sides[sides.length - 1];

/** @param {string} choice "label:value", or empty for all */
function chooseTasks(choice) {
    const label = choice.split(':')[0], value = choice.slice(label.length + 1);
    return data.tasks.map(task => !choice || task[label] === value);
}

/**
 * @param {TimeWindow} window
 * @param {boolean[]} tasks
 * @param {(stack: number, count: number) => void} visit
 */
function eachCount({ counts }, tasks, visit) {
    for (let i = 0; i < counts.length; i += 2)
        if (tasks[data.stacks[2 * counts[i] + 1]])
            visit(counts[i], counts[i + 1]);
}

/**
 * @param {boolean[]} tasks
 * @param {TimeWindow[]} windows
 */
function recount(tasks, windows) {
    sides.forEach(side => side.self.fill(0));
    for (const window of windows) {
        const { self } = sides[window.side];
        eachCount(window, tasks, (stack, count) => { self[data.stacks[2 * stack]] += count; });
    }
    for (const { self, total } of sides) {
        total.set(self);
        for (let node = tree.size - 1; node > 0; node--)
            total[tree.caller[node]] += total[node];
    }
}

/**
 * The nodes that pass `test` and have no caller that does, so that recursion counts once.
 * @param {(frame: number) => boolean} test
 */
function outermost(test) {
    const nodes = [];
    for (let node = 1; node < tree.size;) {
        const found = test(tree.frame[node]);
        if (found)
            nodes.push(node);
        node = found ? tree.end[node] : node + 1;
    }
    return nodes;
}

/**
 * As comparison_change(): in the comparison's unit, or 0 if within noise.
 * @param {number[]} counts before and after
 */
function significantChange(counts) {
    const { scale, quantum, threshold } = /** @type {Comparison} */ (data.comparison);
    const samples = counts.map((count, side) => count / quantum[side]);
    const worth = [quantum[0] * scale[0], quantum[1] * scale[1]];
    let g = 0;
    samples.forEach((observed, side) => {
        const expected = (samples[0] + samples[1]) * worth[1 - side] / (worth[0] + worth[1]);
        g += observed > 0 ? 2 * observed * Math.log(observed / expected) : 0;
    });
    return g > threshold ? counts[1] * scale[1] - counts[0] * scale[0] : 0;
}

/**
 * @param {string} query
 * @throws {SyntaxError}
 */
function search(query) {
    // A capital that follows a backslash is a class such as \S, and no sign that case matters.
    const pattern = new RegExp(query, /[A-Z]/.test(query.replace(/\\./g, '')) ? '' : 'i');
    const frames = data.names.map((name, frame) => frame > 0 && pattern.test(name));
    const roots = outermost(frame => frames[frame]);
    const counts = [before, after].map(side => roots.reduce((sum, node) => sum + side.total[node], 0));

    const matchesBefore = new Int32Array(tree.size + 1);
    for (let node = 0; node < tree.size; node++) {
        const matches = frames[tree.frame[node]] && before.total[node] + after.total[node] > 0;
        matchesBefore[node + 1] = matchesBefore[node] + Number(matches);
    }
    /** @param {number} node */
    const isAtOrBelow = node => matchesBefore[tree.end[node]] > matchesBefore[node];
    return { frames, counts, isAtOrBelow };
}

/** @typedef {ReturnType<typeof search>} Matches */
