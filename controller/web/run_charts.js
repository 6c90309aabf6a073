/* The charts of one run, for run.js. It is loaded after dygraphs and run_basics.js. */
"use strict";

const SquallCharts = (() => {
  const {isNumber, share, amount, duration, make, list} = SquallBasics;
  const LANES_MAX = 4;
  const AXIS = 52, GAP = 6; // the pixels to the left and right of a plot

  /* Its legend writes style attributes, which the Content-Security-Policy forbids. */
  Dygraph.PLUGINS = Dygraph.PLUGINS.filter(plugin => plugin !== Dygraph.Plugins.Legend);

  /* What is marked along the time axis: each is {from, to, text, classes} */

  const endOf = (step, run) => step.status === "running" ? run.elapsed : step.started + step.elapsed;

  function faultSpans(run) {
    return list(run, "steps").filter(step => step.fault && isNumber(step.started)).map(step => ({
      from: step.started, to: endOf(step, run), classes: "run-fault",
      text: /^step [\d.]+$/.test(step.name) ? step.fault : `${step.fault} · ${step.name}`,
    }));
  }

  function noteSpans(run) {
    const notes = (run.timeline ?? []).filter(entry => entry.kind === "note" && entry.at <= run.elapsed);
    return notes.map((note, i) => ({
      from: note.at, to: notes[i + 1]?.at ?? run.elapsed, text: note.text, classes: "run-note",
    }));
  }

  /* Only what a check saw: a breaker that was not seen to close is open until its step ends. */
  function breakerStates(run, probe) {
    const spans = [], trials = [], turns = new Map();
    let closed = 0;
    for (const check of list(run, "checks").filter(check => check.figures?.probe === probe)) {
      const {opened_after: opened, closed_after: closing, trials_after: rounds = []} = check.figures;
      const key = JSON.stringify([check.step, check.check]), turn = turns.get(key) ?? 0;
      const step = list(run, "steps").filter(step => step.name === check.step)[turn];
      turns.set(key, turn + 1);
      if (!step || !isNumber(opened)) continue;
      const from = step.started + opened, to = endOf(step, run) + (closing ?? 0);
      if (from < closed) continue;
      spans.push({from: closed, to: from, text: "closed", classes: "run-state held"},
        {from, to, text: "breaker open", classes: "run-state broken"});
      trials.push(...rounds.map(after => step.started + after));
      closed = isNumber(closing) ? to : Infinity;
    }
    if (spans.length && isNumber(closed))
      spans.push({from: closed, to: run.elapsed, text: "closed", classes: "run-state held"});
    return {spans, trials};
  }

  function lanesOf(spans) {
    const lanes = [];
    for (const span of spans) {
      const free = lanes.find(lane => lane.at(-1).to <= span.from + 0.01);
      if (free || lanes.length === LANES_MAX) (free ?? lanes.at(-1)).push(span);
      else lanes.push([span]);
    }
    return lanes;
  }

  function laneDraw(spans, [first, last]) {
    const place = at => 100 * (Math.min(Math.max(at, first), last) - first) / (last - first);
    const lane = make("div", "run-lane", spans.filter(span => span.to >= first && span.from <= last).map(span => {
      const bar = make("span", span.classes, span.text);
      bar.title = span.text;
      bar.style.left = `${place(span.from)}%`;
      bar.style.width = `${place(span.to) - place(span.from)}%`;
      return bar;
    }));
    lane.style.marginInline = `${AXIS}px ${GAP}px`;
    return lane;
  }

  /* The charts */

  /* Each line is [metric, colour]. Later lines lie on top. */
  const PANELS = {
    latency: {title: "Latency", format: duration, judges: /^(p[\d.]+|max|mean)$/, tall: true,
      lines: [["max", "series-3"], ["p50", "series-2"], ["p95", "series-1"]]},
    success: {title: "Success", format: share, judges: /^(success|errors)$/, lines: [["success", "good"]]},
    rate: {title: "Per second", format: amount, judges: /^rate$/, filled: true, tall: true,
      lines: [["rate", "series-1"]]},
    value: {title: "Value", format: amount, judges: /^value$/, filled: true, tall: true,
      lines: [["value", "series-1"]]},
    inflight: {title: "In flight", format: amount, judges: /^inflight$/, filled: true,
      lines: [["inflight", "series-2"]]},
  };

  function limitsOf(run, probe, panel) {
    return (run.thresholds ?? [])
      .filter(limit => limit.probe === probe && panel.judges.test(limit.metric) && isNumber(limit.value))
      .map(limit => {
        const step = limit.role === "expect" && list(run, "steps").find(step => step.name === limit.step);
        const span = !step ? [0, Infinity] : isNumber(step.started) ? [step.started, endOf(step, run)] : null;
        return {span, role: limit.role, level: limit.metric === "errors" ? 1 - limit.value : limit.value,
          text: `${limit.metric} ${limit.operator} ${panel.format(limit.value)}`};
      }).filter(limit => limit.span);
  }

  /* What a probe is for, and whatever else is judged. */
  function panelsOf(run, probe) {
    const series = run.series[probe];
    const usual = series.kind === "calls" ? ["rate", "success"] : series.value ? ["value"] : ["latency", "success"];
    const judged = key => limitsOf(run, probe, PANELS[key]).length ||
      (key === "success" && series.success?.some(value => value !== null && value < 1));
    return [...new Set([...usual, ...Object.keys(PANELS).filter(judged)])]
      .filter(key => PANELS[key].lines.some(([metric]) => series[metric]));
  }

  /* Wide enough for the data and the thresholds. Latency that spans decades gets a log scale. */
  function scaleOf(panel, rows, limits) {
    const values = [...rows.flatMap(row => row.slice(1)), ...limits.map(limit => limit.level)].filter(isNumber);
    const most = values.reduce((a, b) => Math.max(a, b), 0);
    const least = values.reduce((a, b) => b > 0 || panel !== PANELS.latency ? Math.min(a, b) : a, most);
    if (panel === PANELS.success) {
      const floor = [0.99, 0.9, 0.5].find(level => level < least) ?? 0, room = (1 - floor) * 0.08;
      return {range: [floor - room, 1 + room], ticks: [floor, (floor + 1) / 2, 1]};
    }
    if (panel === PANELS.latency && most > 100 * least) {
      const [low, high] = [Math.floor(Math.log10(least)), Math.floor(Math.log10(most * 2))];
      return {log: true, range: [10 ** low * 0.8, most * 2],
        ticks: Array.from({length: high - low + 1}, (_, i) => 10 ** (low + i))};
    }
    const floor = Math.min(least, 0), height = most - floor || 1, decade = 10 ** Math.floor(Math.log10(height / 3));
    const stride = [1, 2, 5, 10].find(times => times * decade >= height / 3.5) * decade;
    return {range: [floor - height * 0.05, floor + height * 1.15],
      ticks: multiples(stride, floor, floor + height * 1.1)};
  }

  function multiples(stride, from, to) {
    const first = Math.ceil(from / stride);
    return Array.from({length: Math.floor(to / stride) - first + 1}, (_, i) => (first + i) * stride);
  }

  function timeTicks(from, to, pixels) {
    const least = (to - from) * 70 / Math.max(pixels, 140);
    const stride = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600]
      .find(seconds => seconds >= least) ?? Math.ceil(least / 3600) * 3600;
    return multiples(stride, from, to).map(v => ({v, label: duration(v)}));
  }

  class Chart {
    constructor(board, probe, key) {
      Object.assign(this, {board, probe, panel: PANELS[key]});
      this.keys = make("span", "run-keys");
      this.lanes = make("div");
      this.plot = make("div", this.panel.tall ? "run-plot run-tall" : "run-plot");
      this.plot.setAttribute("role", "img");
      this.plot.setAttribute("aria-label", `${probe}: ${this.panel.title} over time`);
      this.title = make("span", "muted");
      this.element = make("figure", "run-chart", make("figcaption", "run-title", this.title, this.keys),
        this.lanes, this.plot);
    }

    colour(name) {
      return getComputedStyle(this.plot).getPropertyValue(`--${name}`).trim();
    }

    /* Only the `first` chart of a probe has the labels. */
    update(run, first) {
      const {panel, board} = this, series = run.series[this.probe];
      this.rows = series.at.map((at, i) => [at, ...panel.lines.map(([metric]) => series[metric]?.[i] ?? null)]);
      this.limits = limitsOf(run, this.probe, panel);
      this.breaker = first ? breakerStates(run, this.probe) : {spans: [], trials: []};
      this.marks = first ? [...lanesOf(board.faults), this.breaker.spans, board.notes].filter(lane => lane.length) : [];
      const scale = scaleOf(panel, this.rows, this.limits);
      const calls = series.kind === "calls" && panel === PANELS.rate;
      this.title.textContent = (calls ? "Calls per second" : panel.title) + (scale.log ? ", log scale" : "");
      const options = this.options(scale);
      if (this.graph) this.graph.updateOptions({...options, file: this.rows});
      else this.graph = new Dygraph(this.plot, this.rows, options);
      this.read(-1);
    }

    /* Dygraphs writes labels as HTML, so it is given none of the run's text. */
    options(scale) {
      const {panel, board} = this;
      return {
        labels: ["at", ...panel.lines.map(([metric]) => metric)],
        colors: panel.lines.map(([, colour]) => this.colour(colour)),
        series: {max: {strokeWidth: 1}},
        strokeWidth: 1.75, fillGraph: Boolean(panel.filled), fillAlpha: 0.1, rightGap: GAP,
        gridLineColor: this.colour("line"), gridLineWidth: 1, axisLineColor: this.colour("line"),
        dateWindow: board.window(),
        axes: {
          x: {ticker: timeTicks, drawGrid: false},
          y: {valueRange: scale.range, logscale: Boolean(scale.log), axisLabelWidth: AXIS - 6,
            ticker: () => scale.ticks.map(v => ({v, label: panel.format(v)}))},
        },
        interactionModel: {...Dygraph.defaultInteractionModel, dblclick: () => board.zoom(null),
          touchstart() {}, touchmove() {}, touchend() {}}, // a finger scrolls the page
        underlayCallback: (canvas, area, graph) => this.underlay(canvas, area, graph),
        drawCallback: graph => this.drawn(graph.xAxisRange()),
        highlightCallback: (event, at) => board.point(at),
        unhighlightCallback: () => board.point(null),
      };
    }

    drawn(range) {
      this.lanes.replaceChildren(...this.marks.map(lane => laneDraw(lane, range)));
      if (!this.board.drawing) this.board.zoom(range);
    }

    underlay(canvas, area, graph) {
      const x = at => Math.min(Math.max(graph.toDomXCoord(at), area.x - 2), area.x + area.w + 2);
      const line = (colour, dashes, x1, y1, x2, y2) => {
        canvas.strokeStyle = this.colour(colour);
        canvas.setLineDash(dashes);
        canvas.lineDashOffset = x1; // so that lines on top of each other stay dashed
        canvas.stroke(new Path2D(`M${x1} ${y1}L${x2} ${y2}`));
      };
      canvas.save();
      canvas.beginPath();
      canvas.rect(area.x, area.y, area.w, area.h);
      canvas.clip();
      canvas.lineWidth = 1;
      canvas.fillStyle = this.colour("fault");
      canvas.globalAlpha = 0.11;
      for (const {from, to} of this.board.faults)
        canvas.fillRect(x(from), area.y, Math.max(x(to) - x(from), 2), area.h);
      canvas.globalAlpha = 1;
      for (const {from} of this.board.notes) line("note", [], x(from), area.y, x(from), area.y + area.h);
      for (const at of this.breaker.trials) line("bad", [1, 3], x(at), area.y, x(at), area.y + area.h);
      for (const {level, span, role} of this.limits) {
        const y = Math.round(graph.toDomYCoord(level)) + 0.5;
        line(role === "abort" ? "bad" : "warn", [5, 4], x(span[0]), y, x(Math.min(span[1], this.board.end)), y);
      }
      canvas.restore();
    }

    /* The keys, with the values of that row if there is one. */
    read(index) {
      const row = this.rows[index], {lines, format} = this.panel;
      const key = (colour, style, ...words) => {
        const stroke = make("i");
        Object.assign(stroke.style, {color: `var(--${colour})`, borderTopStyle: style});
        return make("span", "", stroke, words);
      };
      const limits = new Map(this.limits.map(({role, text}) => [role === "abort" ? `abort if ${text}` : text, role]));
      this.keys.replaceChildren(
        ...row ? [make("b", "", duration(row[0]))] : [],
        ...lines.map(([metric, colour], i) => key(colour, "solid", metric,
          row && make("b", "", ` ${isNumber(row[i + 1]) ? format(row[i + 1]) : "–"}`))).reverse(),
        ...this.breaker.trials.length ? [key("bad", "dotted", "half-open trial")] : [],
        ...[...limits].slice(0, 6).map(([text, role]) => key(role === "abort" ? "bad" : "warn", "dashed", text)));
    }

    point(at) {
      const index = at === null ? -1 : this.rows.findLastIndex(row => row[0] <= at);
      this.graph.setSelection(index < 0 ? false : index);
      this.read(index);
    }
  }

  /* All the charts of a run, which share their zoom and their pointer. */
  class Board {
    charts = [];
    zoomed = null;
    element = make("section");
    reset = make("button", "run-screen", "Show the whole run");
    hint = make("span", "run-small run-screen", "Drag to zoom");

    constructor() {
      this.reset.addEventListener("click", () => this.zoom(null));
    }

    window() {
      return [...this.zoomed ?? [0, this.end]];
    }

    /* A chart that is drawn for any other cause has been zoomed, panned or resized. */
    each(action) {
      this.drawing = true;
      this.charts.forEach(action);
      this.drawing = false;
      this.hint.hidden = Boolean(this.zoomed);
      this.reset.hidden = !this.zoomed;
    }

    zoom(range) {
      this.zoomed = range && (range[0] !== 0 || range[1] !== this.end) ? range : null;
      this.each(chart => chart.graph.updateOptions({dateWindow: this.window()}));
    }

    point(at) {
      this.charts.forEach(chart => chart.point(at));
    }

    clear() {
      this.charts.splice(0).forEach(chart => chart.graph.destroy());
      this.element.replaceChildren();
    }

    arrange(run, layout) {
      this.clear();
      const cards = layout.map(([probe, keys]) => {
        const charts = keys.map(key => new Chart(this, probe, key)), {kind} = run.series[probe];
        this.charts.push(...charts);
        return make("div", "card", make("h3", "", `${probe} `,
          make("span", "run-kind", kind === "calls" ? "calls to a dependency" : kind)), charts.map(chart => chart.element));
      });
      if (cards.length)
        this.element.append(make("div", "run-title", make("h2", "", "Measurements"), this.hint, this.reset), ...cards);
    }

    update(run) {
      const layout = Object.keys(run.series ?? {}).map(probe => [probe, panelsOf(run, probe)])
        .filter(([probe, keys]) => keys.length && run.series[probe].at.length);
      if (this.layout !== JSON.stringify(layout)) this.arrange(run, layout);
      this.layout = JSON.stringify(layout);
      this.end = Math.max(run.elapsed || 1, ...layout.map(([probe]) => run.series[probe].at.at(-1)));
      this.faults = faultSpans(run);
      this.notes = noteSpans(run);
      this.each((chart, i) => chart.update(run, this.charts[i - 1]?.probe !== chart.probe));
    }
  }

  return {Board};
})();
