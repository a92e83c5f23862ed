// What a flame graph draws. Each box joins nodes of the tree, and finds its children only when
// asked, so an inverted or joined view costs no more than what is on the screen.

/**
 * @typedef {object} Shape
 * @property {boolean} inverted
 * @property {'self' | 'total'} carried what an inverted box carries up from each origin
 * @property {number[]} weights of the two sides in a box's width
 * @property {boolean} byName
 */

class Box {
    /**
     * @param {Shape} shape
     * @param {Box | null} parent
     * @param {number} frame
     */
    constructor(shape, parent, frame) {
        this.shape = shape;
        this.parent = parent;
        this.frame = frame;
        /** @type {number} */
        this.depth = parent ? parent.depth + 1 : 0;
        /** @type {number[]} */
        this.nodes = [];
        /** @type {number[]} where each node's count comes from, which it is itself unless inverted */
        this.origins = shape.inverted ? [] : this.nodes;
        this.total = [0, 0];
        /** @type {Box[] | null} */
        this.found = null;
    }

    /**
     * @param {number} node
     * @param {number} origin
     */
    add(node, origin) {
        this.nodes.push(node);
        if (this.shape.inverted)
            this.origins.push(origin);
        this.total[0] += before[this.shape.carried][origin];
        this.total[1] += after[this.shape.carried][origin];
    }

    get width() {
        return this.total[0] * this.shape.weights[0] + this.total[1] * this.shape.weights[1];
    }

    get self() {
        const own = this.nodes.filter((node, i) => node === this.origins[i]);
        return [before, after].map(side => own.reduce((sum, node) => sum + side.self[node], 0));
    }

    /** The node that contributes most, whose file and line stand for the box. */
    get mainNode() {
        const counts = after[this.shape.carried];
        let best = 0;
        this.origins.forEach((origin, i) => {
            best = counts[origin] > counts[this.origins[best]] ? i : best;
        });
        return this.nodes[best] || 0;
    }

    /** @param {(node: number, origin: number) => void} visit */
    eachNextNode(visit) {
        this.nodes.forEach((node, i) => {
            if (!this.shape.inverted) {
                for (let callee = node + 1; callee < tree.end[node]; callee = tree.end[callee])
                    visit(callee, callee);
            } else if (this.frame === 0) {
                visit(node, node);
            } else if (tree.caller[node]) {
                visit(tree.caller[node], this.origins[i]);
            }
        });
    }

    /** @returns {Box[]} */
    get children() {
        if (this.found)
            return this.found;
        /** @type {Map<number, Box>} */
        const byFrame = new Map();
        this.eachNextNode((node, origin) => {
            const child = byFrame.get(tree.frame[node]) || new Box(this.shape, this, tree.frame[node]);
            byFrame.set(child.frame, child);
            child.add(node, origin);
        });
        this.found = [...byFrame.values()].filter(child => child.width > 0).sort((a, b) =>
            !this.shape.byName && b.width - a.width || compareText(data.names[a.frame], data.names[b.frame]));
        return this.found;
    }

    /** The frames that lead here from the root. */
    get path() {
        const frames = [];
        for (let box = /** @type {Box} */ (this); box.parent; box = box.parent)
            frames.push(box.frame);
        return frames.reverse();
    }

    /**
     * Goes as far along `path` as there are boxes.
     * @param {number[]} path
     */
    follow(path) {
        let box = /** @type {Box} */ (this);
        for (const frame of path) {
            const next = box.children.find(child => child.frame === frame);
            if (!next)
                break;
            box = next;
        }
        return box;
    }
}

/**
 * @param {string} a
 * @param {string} b
 */
function compareText(a, b) {
    return Number(a > b) - Number(a < b);
}

/**
 * @param {Omit<Shape, 'carried'>} options
 * @param {number} joined the function whose calls are joined at the root, or 0
 */
function makeRoot(options, joined) {
    const fromLeaves = options.inverted && !joined;
    const root = new Box({ ...options, carried: fromLeaves ? 'self' : 'total' }, null, joined);
    if (joined) {
        outermost(frame => functionOf[frame] === joined).forEach(node => root.add(node, node));
    } else if (fromLeaves) {
        for (let node = 1; node < tree.size; node++)
            if (before.self[node] || after.self[node])
                root.add(node, node);
    } else {
        root.add(0, 0);
    }
    return root;
}
