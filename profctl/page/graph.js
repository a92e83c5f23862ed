// The flame graph: a canvas the size of the screen, inside an element that scrolls.

const ROW_HEIGHT = 19;
const MIN_BOX_WIDTH = 1;
const ROWS_ABOVE_ZOOM = 4;

/**
 * A box on the screen, or a run of boxes that are each too narrow to draw.
 * @typedef {{box: Box, x: number, width: number, narrow?: Box[]}} Placed
 */

class FlameGraph {
    /** @param {(box: Box, join: boolean) => void} choose */
    constructor(choose) {
        this.scroller = byId('graph');
        this.canvas = /** @type {HTMLCanvasElement} */ (byId('graph-canvas'));
        /** @type {Placed[][]} */
        this.rows = [];
        /** @type {Box | null} */
        this.zoomed = null;
        /** @type {Box | null} the box under the pointer, or chosen with keys */
        this.cursor = null;
        /** @type {Matches | null} */
        this.matches = null;
        this.outline = element('div', '');
        this.outline.id = 'cursor';
        byId('graph-extent').append(this.outline);

        this.scroller.addEventListener('scroll', () => this.draw());
        this.canvas.addEventListener('mousemove', event => this.point(event));
        this.canvas.addEventListener('mouseleave', () => this.setCursor(null));
        this.canvas.addEventListener('click', event => {
            this.point(event);
            if (this.cursor)
                choose(this.cursor, event.shiftKey);
        });
    }

    /**
     * @param {Box} zoomed
     * @param {Matches | null} matches
     */
    show(zoomed, matches) {
        const moved = zoomed !== this.zoomed;
        this.zoomed = zoomed;
        this.matches = matches;
        this.canvas.style.height = `${this.scroller.clientHeight}px`;
        this.layOut(zoomed);
        byId('graph-extent').style.height = `${(this.rows.length + 1) * ROW_HEIGHT}px`;

        const top = zoomed.depth * ROW_HEIGHT - this.scroller.scrollTop;
        if (moved && (top < 0 || top > this.scroller.clientHeight / 2))
            this.scroller.scrollTop = (zoomed.depth - ROWS_ABOVE_ZOOM) * ROW_HEIGHT;
        this.draw();
        this.setCursor(this.cursor && this.find(this.cursor) ? this.cursor : null);
    }

    /** @param {Box} zoomed */
    layOut(zoomed) {
        const fullWidth = this.canvas.clientWidth, scale = fullWidth / zoomed.width;
        this.rows = [];
        for (let box = /** @type {Box | null} */ (zoomed); box && box.width; box = box.parent)
            this.rows.push([{ box, x: 0, width: fullWidth }]);
        this.rows.reverse();

        for (let row = this.rows[zoomed.depth] || []; row.length;) {
            /** @type {Placed[]} */
            const next = [];
            for (const placed of row)
                if (!placed.narrow)
                    placeChildren(placed, scale, next);
            row = next;
            if (row.length)
                this.rows.push(row);
        }
    }

    draw() {
        const context = prepareCanvas(this.canvas), top = this.scroller.scrollTop;
        context.font = `11.5px ${themeValue('mono')}`;
        const pen = {
            context,
            characterWidth: context.measureText('m').width,
            text: themeValue('text'),
            faint: themeValue('line'),
        };
        const first = Math.max(Math.floor(top / ROW_HEIGHT), 0);
        const last = Math.ceil((top + this.canvas.clientHeight) / ROW_HEIGHT);
        this.rows.slice(first, last).forEach((row, i) =>
            row.forEach(placed => this.drawBox(pen, placed, (first + i) * ROW_HEIGHT - top)));
    }

    /** @param {Placed} placed */
    isMatch({ box, narrow }) {
        const matches = this.matches;
        if (!matches || !narrow)
            return Boolean(matches && matches.frames[box.frame]);
        return narrow.some(hidden =>
            box.shape.inverted ? matches.frames[hidden.frame] : hidden.nodes.some(matches.isAtOrBelow));
    }

    /**
     * @param {{context: CanvasRenderingContext2D, characterWidth: number, text: string, faint: string}} pen
     * @param {Placed} placed
     * @param {number} y
     */
    drawBox(pen, placed, y) {
        const { context } = pen, { box, narrow } = placed, matched = this.isMatch(placed);
        const x = Math.round(placed.x), span = Math.max(Math.round(placed.x + placed.width) - x, 1);
        const width = span > 2 ? span - 1 : span;
        const faded = !matched && (this.matches || this.zoomed && box.depth < this.zoomed.depth);
        context.globalAlpha = faded ? 0.33 : 1;
        context.fillStyle = matched ? MATCH_COLOR : narrow ? pen.faint : boxColor(box);
        context.fillRect(x, y, width, narrow ? ROW_HEIGHT / 3 : ROW_HEIGHT - 1);

        const room = Math.floor((width - 6) / pen.characterWidth), name = data.names[box.frame];
        if (narrow || room < Math.min(name.length, 3))
            return;
        context.globalAlpha = faded ? 0.7 : 1;
        context.fillStyle = faded ? pen.text : LABEL_COLOR;
        const share = data.comparison ? formatChange(box.total) : formatShare(box.total[0], before.total[0]);
        // The width limit squeezes scripts whose characters are wider than Latin ones.
        context.fillText(shorten(name, room), x + 4, y + ROW_HEIGHT / 2, width - 6);
        if (room > name.length + share.length + 3) {
            context.globalAlpha *= 0.7;
            context.fillText(share, x + width - 4 - share.length * pen.characterWidth, y + ROW_HEIGHT / 2);
        }
    }

    /** @param {Box} box */
    find(box) {
        return (this.rows[box.depth] || []).find(placed => placed.box === box && !placed.narrow);
    }

    /** @param {MouseEvent} event */
    point(event) {
        const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] || [];
        const hit = row.find(({ x, width, narrow }) => !narrow && event.offsetX >= x && event.offsetX < x + width);
        this.setCursor(hit ? hit.box : null);
        if (hit)
            showTooltip(hit.box, event.clientX, event.clientY);
    }

    /** @param {Box | null} box */
    setCursor(box) {
        const placed = box && this.find(box);
        this.cursor = box;
        this.outline.hidden = !placed;
        this.canvas.style.cursor = placed ? 'pointer' : '';
        byId('tooltip').hidden = true;
        byId('status').textContent = box ? `${data.names[box.frame]}: ${describeCounts(box.total)}`
            : 'Click to zoom. Shift+click joins every call of a function.';
        if (placed) {
            this.outline.style.left = `${placed.x}px`;
            this.outline.style.top = `${placed.box.depth * ROW_HEIGHT}px`;
            this.outline.style.width = `${placed.width}px`;
        }
    }

    /** @param {Box | null | undefined} box */
    moveCursorTo(box) {
        if (!box)
            return;
        this.setCursor(box);
        this.outline.scrollIntoView({ block: 'nearest' });
        const { left, top } = this.outline.getBoundingClientRect();
        showTooltip(box, left, top + ROW_HEIGHT / 2);
    }

    /**
     * @param {number} across
     * @param {number} down
     */
    moveCursor(across, down) {
        const from = this.cursor;
        if (!from)
            return this.moveCursorTo(this.zoomed);
        if (down < 0)
            return this.moveCursorTo(from.parent);
        const row = (this.rows[from.depth + down] || []).filter(placed => !placed.narrow).map(placed => placed.box);
        if (down > 0)
            return this.moveCursorTo(row.filter(box => box.parent === from).sort((a, b) => b.width - a.width)[0]);
        return this.moveCursorTo(row[row.indexOf(from) + across]);
    }

    /** @param {number} step through the matches on the screen, widest first */
    moveToMatch(step) {
        const boxes = this.rows.flat().filter(placed => !placed.narrow && this.isMatch(placed))
            .sort((a, b) => b.width - a.width).map(placed => placed.box);
        const at = this.cursor ? boxes.indexOf(this.cursor) : -1;
        this.moveCursorTo(boxes[at < 0 ? 0 : (at + step + boxes.length) % boxes.length]);
    }
}

/**
 * @param {Placed} parent
 * @param {number} scale
 * @param {Placed[]} row
 */
function placeChildren(parent, scale, row) {
    let x = parent.x;
    /** @type {Placed | null} */
    let run = null;
    for (const box of parent.box.children) {
        const width = box.width * scale;
        if (width >= MIN_BOX_WIDTH) {
            row.push({ box, x, width });
            run = null;
        } else if (run && run.narrow) {
            run.narrow.push(box);
            run.width += width;
        } else {
            row.push(run = { box, x, width, narrow: [box] });
        }
        x += width;
    }
}

/**
 * Drops namespaces before it cuts into the function's own name.
 * @param {string} name
 * @param {number} room
 */
function shorten(name, room) {
    if (name.length <= room)
        return name;
    const scope = name.slice(0, name.search(/<|\((?!anonymous)|$/)).lastIndexOf('::');
    const own = scope > 0 ? name.slice(scope + 2) : name;
    if (own.length < room)
        return `\u2026${name.slice(name.indexOf('::', name.length - room - 1) + 2)}`;
    return own.length === room ? own : `${own.slice(0, room - 1)}\u2026`;
}

/** @param {Box} box */
function describeBox(box) {
    const kind = data.kinds[box.frame], { source, object } = placesOf(box.frame ? box.mainNode : 0);
    const facts = [['Total', describeCounts(box.total)]];
    if (box.frame && (!box.shape.inverted || box.self.some(Boolean)))
        facts.push(['Self', describeCounts(box.self)]);
    if (box.parent && !data.comparison)
        facts.push([box.shape.inverted ? 'Of callee' : 'Of caller', formatShare(box.width, box.parent.width)]);
    facts.push(['Source', source], ['Binary', object]);
    if (kind === Kind.INCOMPLETE)
        facts.push(['Note', 'These stacks did not reach their roots; profctl explain shows why.']);
    const label = box.frame && kind !== Kind.USER ? ` ${KIND_STYLES[kind].label}` : '';
    return [
        element('b', '', data.names[box.frame]), element('span', 'faint', label),
        element('dl', '', ...facts.filter(([, value]) => value).flatMap(([term, value]) =>
            [element('dt', '', term), element('dd', '', value)])),
    ];
}

/**
 * @param {Box} box
 * @param {number} x
 * @param {number} y
 */
function showTooltip(box, x, y) {
    const tooltip = byId('tooltip'), gap = 16;
    tooltip.replaceChildren(...describeBox(box));
    tooltip.hidden = false;
    const left = Math.max(Math.min(x + gap, innerWidth - tooltip.offsetWidth - gap), 0);
    const below = y + gap + tooltip.offsetHeight < innerHeight;
    tooltip.style.transform = `translate(${left}px, ${below ? y + gap : y - gap - tooltip.offsetHeight}px)`;
}
