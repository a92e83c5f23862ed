// The timeline: how busy each window was, how much of that matches the search or else is in the
// kernel or waiting, and a range of windows to look at.

const AXIS_HEIGHT = 17;
const TICK_SPACING = 110;

/** @typedef {[number, number] | null} TimeRange milliseconds from the profile's start */

class Timeline {
    /** @param {(range: TimeRange, final: boolean) => void} choose */
    constructor(choose) {
        this.choose = choose;
        this.canvas = /** @type {HTMLCanvasElement} */ (byId('timeline-canvas'));
        this.windows = data.windows.filter(({ start, end }) => end > start);
        this.start = this.windows.reduce((least, { start }) => Math.min(least, start), Infinity);
        this.span = this.windows.reduce((most, { end }) => Math.max(most, end), 0) - this.start;
        /** Where windows meet, and so where a range may start or end. */
        this.edges = [...new Set(this.windows.flatMap(({ start, end }) => [start - this.start, end - this.start]))]
            .sort((a, b) => a - b);
        /** @type {TimeRange} */
        this.range = null;
        /** @type {number[][]} by window: its count each millisecond, and the part that is highlighted */
        this.rates = [];
        byId('timeline').hidden = Boolean(data.comparison) || this.edges.length < 3;
        this.canvas.addEventListener('pointerdown', event => this.drag(event));
        this.canvas.addEventListener('keydown', event => this.press(event));
    }

    /** @param {TimeRange} range */
    windowsIn(range) {
        return data.windows.filter(({ start, end }) => {
            const middle = (start + end) / 2 - this.start;
            return !range || middle >= range[0] && middle <= range[1];
        });
    }

    /**
     * @param {boolean[]} tasks
     * @param {(frame: number) => boolean} highlighted
     */
    recount(tasks, highlighted) {
        const isHighlighted = new Uint8Array(tree.size);
        for (const node of outermost(highlighted))
            isHighlighted.fill(1, node, tree.end[node]);
        this.rates = this.windows.map(window => {
            let all = 0, part = 0;
            eachCount(window, tasks, (stack, count) => {
                all += count;
                part += count * isHighlighted[data.stacks[2 * stack]];
            });
            return [all, part].map(sum => sum / (window.end - window.start));
        });
    }

    /** @param {PointerEvent} down */
    drag(down) {
        /** @param {PointerEvent} event */
        const timeAt = event => Math.min(Math.max(event.offsetX / this.canvas.clientWidth, 0), 1) * this.span;
        /** @param {PointerEvent} event */
        const rangeTo = event => {
            const from = Math.min(timeAt(down), timeAt(event)), to = Math.max(timeAt(down), timeAt(event));
            const first = this.edges.filter(edge => edge <= from && edge < this.span).pop() || 0;
            return /** @type {TimeRange} */ ([first, this.edges.find(edge => edge >= to && edge > first)]);
        };
        const hadRange = Boolean(this.range);
        this.canvas.setPointerCapture(down.pointerId);
        this.canvas.onpointermove = event => this.choose(rangeTo(event), false);
        this.canvas.onpointerup = event => {
            const clicked = Math.abs(event.clientX - down.clientX) < 3;
            this.choose(clicked && hadRange ? null : rangeTo(event), true);
        };
        this.canvas.onlostpointercapture = () => { this.canvas.onpointermove = this.canvas.onpointerup = null; };
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const step = Number(event.key === 'ArrowRight') - Number(event.key === 'ArrowLeft');
        if (!step)
            return;
        event.stopPropagation();
        const [first, last] = this.range
            ? this.range.map((time, end) => this.edges.indexOf(time) + (end || !event.shiftKey ? step : 0))
            : [0, 1];
        if (first >= 0 && first < last && last < this.edges.length)
            this.choose([this.edges[first], this.edges[last]], true);
    }

    /** @param {number} offset milliseconds from the start */
    formatClock(offset) {
        const time = new Date(this.start + offset), day = 86400e3;
        const date = this.span > day ? `${time.toLocaleDateString('en-CA')} ` : '';
        return date + time.toLocaleTimeString('en-GB');
    }

    /**
     * The mean rate under each pixel. Windows overlap where profiles were merged.
     * @param {number} layer of the rates
     */
    columns(layer) {
        const columns = new Float64Array(this.canvas.clientWidth), scale = columns.length / this.span;
        this.windows.forEach(({ start, end }, i) => {
            const left = (start - this.start) * scale, right = (end - this.start) * scale;
            for (let x = Math.floor(left); x < right; x++)
                columns[x] += this.rates[i][layer] * (Math.min(right, x + 1) - Math.max(left, x));
        });
        return columns;
    }

    /**
     * @param {TimeRange} range
     * @param {string} highlight the colour of the highlighted part
     */
    show(range, highlight) {
        this.range = range;
        if (byId('timeline').hidden)
            return;
        const context = prepareCanvas(this.canvas), layers = [this.columns(0), this.columns(1)];
        const width = this.canvas.clientWidth, height = this.canvas.clientHeight - AXIS_HEIGHT;
        const scale = width / this.span, peak = Math.max(...layers[0]);
        const [left, right] = (range || [0, this.span]).map(time => Math.round(time * scale));
        context.fillStyle = themeValue('panel');
        context.fillRect(0, 0, width, height);
        [themeValue('busy'), highlight].forEach((color, layer) => {
            context.fillStyle = color;
            layers[layer].forEach((rate, x) => {
                context.globalAlpha = x >= left && x < right ? 1 : 0.3;
                context.fillRect(x, height, 1, -rate / peak * (height - 3));
            });
        });
        context.globalAlpha = 1;
        context.fillStyle = themeValue('more');
        for (const { start, end } of this.windows.filter(window => window.lost))
            context.fillRect((start - this.start) * scale, height - 2, Math.max((end - start) * scale, 1), 2);
        for (const edge of this.edges.length < width / 6 ? this.edges : [])
            context.clearRect(Math.round(edge * scale), 0, 1, height);
        if (range) {
            context.strokeStyle = themeValue('accent');
            context.strokeRect(left + 0.5, 0.5, right - left - 1, height - 1);
        }
        this.drawAxis(context, height, peak);
    }

    /**
     * @param {CanvasRenderingContext2D} context
     * @param {number} top
     * @param {number} peak
     */
    drawAxis(context, top, peak) {
        const width = this.canvas.clientWidth, scale = width / this.span;
        const rate = data.period
            ? `${(peak * data.period / 1e6).toFixed(2)} ${data.unit === 'samples' ? 'cores' : 'threads'}`
            : `${formatCount(Math.round(peak * 1e3))} a second`;
        const label = `${this.range ? '' : 'Drag to choose a range. '}Peak: ${rate}`;
        context.font = '11px system-ui, sans-serif';
        context.fillStyle = themeValue('faint');
        const labelLeft = width - context.measureText(label).width;
        context.fillText(label, labelLeft, top + 10);

        const spacing = TICK_SPACING * (this.span > 86400e3 ? 1.5 : 1);
        const steps = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400].map(s => s * 1e3);
        const step = steps.find(each => each * scale >= spacing) || spacing / scale;
        for (let time = (step - this.start % step) % step; time * scale + spacing * 0.7 < labelLeft; time += step) {
            context.fillRect(Math.round(time * scale), top, 1, 5);
            context.fillText(this.formatClock(time), time * scale + 4, top + 10);
        }
    }
}
