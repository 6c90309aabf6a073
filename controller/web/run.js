/* Draws one run from its dossier, in a report or on the dashboard.
 *
 * SquallRun.draw(element, dossier, previous) returns {update(dossier), destroy()}. `update` takes
 * a whole dossier, and keeps the zoom. The run's text only ever becomes text nodes.
 * It is loaded after run_basics.js and run_charts.js.
 */
"use strict";

const SquallRun = (() => {
  const {isNumber, plural, round, amount, date, duration, make, list} = SquallBasics;
  const HOSTS_MAX = 24, ROWS_MAX = 2000;

  const badge = word => make("span", `badge ${word}`, word);
  const small = text => text && make("div", "run-small", text);
  const where = check => check.step ?? check.phase;

  /* Each column is [head, class]. On a narrow screen a number is led by its head. */
  function table(title, columns, rows) {
    if (!rows.length) return [];
    const cell = (content, i) => {
      const element = make("td", columns[i][1], content);
      if (columns[i][1] === "number") element.dataset.label = columns[i][0];
      return element;
    };
    const heads = columns.map(([head, classes]) => make("th", classes, head));
    const body = rows.slice(0, ROWS_MAX).map(row => make("tr", "", row.map(cell)));
    return [make("h2", "", title),
      make("div", "card", make("table", "", make("thead", "", make("tr", "", heads)), make("tbody", "", body))),
      small(rows.length > ROWS_MAX && `and ${rows.length - ROWS_MAX} more`)];
  }

  /* The sections of text */

  function alertOf(tone, title, sentences) {
    return sentences?.length > 0 && make("div", `card run-alert ${tone}`, make("h3", "", title),
      make("ul", "", sentences.map(sentence => make("li", "", sentence))));
  }

  function facts(run) {
    const checks = list(run, "checks"), faults = list(run, "steps").filter(step => step.fault);
    const held = checks.filter(check => check.outcome === "held").length;
    const hits = faults.reduce((sum, step) => sum + step.affected, 0);
    const rows = [
      [run.verdict === "running" ? "So far" : "Took", duration(run.elapsed)],
      ["Checks held", checks.length && `${held} of ${checks.length}`],
      ["Time to recover", duration(run.recovery_time)],
      ["Hits", faults.length && hits.toLocaleString("en")],
      ["Hosts", run.hosts > 1 && run.hosts.toLocaleString("en")],
      ["The command's status", run.result?.command_status],
    ].filter(([, value]) => value);
    return rows.length > 0 && make("dl", "run-facts",
      rows.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));
  }

  function headline(run) {
    const reason = run.verdict === "running" && run.phase ? `in its ${run.phase} phase` : run.reason;
    const verdict = run.verdict[0].toUpperCase() + run.verdict.slice(1);
    const about = [date(run), run.user && `by ${run.user}`, run.controller && `from ${run.controller}`,
      run.origin !== "command" && run.origin, run.id && `run ${run.id}`];
    return [make("h1", "", run.name), run.description && make("p", "", run.description),
      small(about.filter(Boolean).join(" · ")),
      make("div", `card run-verdict ${run.verdict}`,
        make("p", "", make("strong", "", verdict), reason && `: ${reason}`), facts(run)),
      alertOf("error", "Still in place", list(run, "left")),
      alertOf("unknown", "Warnings", list(run, "warnings"))];
  }

  function checksTable(run) {
    return table("Checks", [["Outcome", "run-tight"], ["When", "run-place"], ["Check", "run-main"], ["Value", "number"]],
      list(run, "checks").map(check => [badge(check.outcome), where(check),
        [make("code", "", check.check), small(check.note), small(check.breaking_point?.text),
          small(check.phase === "abort" && {held: "it did not trip", broken: "it tripped"}[check.outcome])],
        check.text ?? (check.pattern ? "" : "no data")]));
  }

  /* Of many, those with the fewest hits. A report has already chosen them, and counted the rest. */
  function hostsOf(step, struck) {
    const hosts = [...step.by_host ?? []].sort((a, b) => a.affected - b.affected);
    const count = step.host_count ?? hosts.length, shown = hosts.slice(0, HOSTS_MAX);
    const spared = step.spared_count ?? hosts.filter(host => !host.affected).length;
    const chip = host => make("span", struck && !host.affected ? "unknown" : "",
      host.host, struck && ` · ${plural(host.affected, "hit")}`);
    const rest = `and ${(count - shown.length).toLocaleString("en")} more`;
    return [count > 0 && make("div", "run-hosts", shown.map(chip)),
      small(count > shown.length && rest + (struck ? `; ${plural(spared, "host")} had no hits` : ""))];
  }

  /* A run with no result has its steps as they were last seen. */
  function statusOf(step, run) {
    if (run.verdict === "running") return step.status === "skipped" ? "not begun" : step.status;
    return step.status === "running" ? "interrupted" : step.status;
  }

  function stepRow(step, run) {
    const struck = step.fault && isNumber(step.started), name = make("div", "", step.name);
    name.style.paddingLeft = `${step.depth * 0.9}rem`;
    return [badge(statusOf(step, run)), name,
      [step.summary, ...(step.notes ?? []).slice(0, 11).map(small), ...hostsOf(step, struck)],
      duration(step.started), duration(step.elapsed), struck && step.affected.toLocaleString("en")];
  }

  function stepsTable(title, run, key) {
    return table(title, [["Status", "run-tight"], ["Step", "run-place"], ["What", "run-main"],
      ["At", "number"], ["Took", "number"], ["Hits", "number"]], list(run, key).map(step => stepRow(step, run)));
  }

  function change(before, now, unit) {
    if (!isNumber(before) || !isNumber(now)) return "";
    if (round(before, 5) === round(now, 5)) return "none";
    const format = {seconds: duration, share: value => `${round(value * 100)} points`}[unit] ?? amount;
    return (now > before ? "+" : "−") + format(Math.abs(now - before));
  }

  function comparison(run, previous) {
    if (!previous) return [];
    const key = check => JSON.stringify([where(check), check.check]), earlier = new Map();
    for (const check of list(previous, "checks"))
      (earlier.get(key(check)) ?? earlier.set(key(check), []).get(key(check))).push(check);
    const reading = check => !check ? "–" : check.outcome === "held" ? check.text ?? "held"
      : [check.text && `${check.text} `, badge(check.outcome)];
    const rows = list(run, "checks").map(check => {
      const before = earlier.get(key(check))?.shift();
      return [[make("span", "muted", `${where(check)}: `), make("code", "", check.check)],
        reading(before), reading(check), change(before?.value, check.value, check.unit)];
    });
    const times = [previous.recovery_time, run.recovery_time];
    if (times.some(isNumber))
      rows.unshift(["Time to recover", ...times.map(time => duration(time) || "–"), change(...times, "seconds")]);
    rows.unshift(["Verdict", badge(previous.verdict), badge(run.verdict), ""]);
    const [title, card] = table("Against the previous run",
      [["", "run-main"], ["Previous", "number"], ["This run", "number"], ["Change", "number"]], rows);
    return [make("div", "run-title", title, small(`${date(previous)} · run ${previous.id}`)), card];
  }

  function timeline(run) {
    const entries = (run.timeline ?? []).map(entry => make("li", "", make("span", "", duration(entry.at)),
      make("span", "", entry.kind === "note" && make("strong", "", `${entry.user} noted: `), entry.text)));
    return entries.length ? [make("h2", "", "Timeline"), make("ol", "card run-timeline", entries)] : [];
  }

  function draw(element, dossier, previous) {
    const board = new SquallCharts.Board(), listeners = new AbortController();
    const parts = [headline, checksTable, run => stepsTable("Steps", run, "steps"),
      run => stepsTable("Rollback", run, "rollback"), run => comparison(run, previous), timeline];
    const sections = parts.map(() => make("section"));
    element.replaceChildren(make("div", "run", sections[0], board.element, sections.slice(1)));

    /* What has not changed is left alone, so that text can be selected during a run. */
    function update(run) {
      dossier = run;
      parts.forEach((part, i) => {
        const fresh = make("section", "", part(run));
        if (!fresh.isEqualNode(sections[i])) sections[i].replaceChildren(...fresh.childNodes);
      });
      board.update(run);
    }

    function repaint() {
      board.each(chart => chart.graph.resize());
      board.update(dossier);
    }

    function destroy() {
      listeners.abort();
      board.clear();
    }

    update(dossier);
    for (const query of ["(prefers-color-scheme: dark)", "print"])
      matchMedia(query).addEventListener("change", repaint, {signal: listeners.signal});
    repaint(); // the page may have gained a scroll bar
    return {update, destroy};
  }

  return {draw, duration};
})();
