// Past runs: the filters, each experiment's trend, and a page of runs. The filters live in the URL.

import {get, query} from "./api.js";
import {make} from "./dom.js";
import {badge, count, empty, historyLink, moment, names, runLink, table} from "./parts.js";
import {watch} from "./watch.js";

const PAGE = 25, MOST_TRENDS = 6;
const VERDICTS = ["passed", "failed", "aborted", "inconclusive", "refused", "invalid", "error",
                  "interrupted", "missed", "running"];

const link = parameters => `#/history?${query(parameters)}`;

function filterForm(parameters) {
    const field = (label, name, type) =>
        make("label", {}, label, make("input", {name, type, value: parameters[name]}));
    const option = word => make("option", {value: word, selected: word === parameters.verdict}, word);
    const onsubmit = event => {
        event.preventDefault();
        const entries = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
        location.hash = link(Object.fromEntries(entries));
    };
    return make("form.filters", {onsubmit},
        field("Experiment", "name"),
        make("label", {}, "Verdict", make("select", {name: "verdict"}, ["", ...VERDICTS].map(option))),
        field("Fault", "fault"), field("Host", "host"), field("User", "user"),
        field("From", "from", "date"), field("To", "to", "date"), make("button", {}, "Filter"));
}

// Days are the browser's, and both ends count.
function filterOf({name, verdict, fault, host, user, from, to}) {
    const seconds = (day, time) => day && new Date(`${day}T${time}`).getTime() / 1000;
    return {name, verdict, fault, host, user,
            since: seconds(from, "00:00"), until: seconds(to, "23:59:59.999")};
}

function trendTile({name, runs, verdicts, latest}) {
    const mark = ({id, verdict}) =>
        make("a", {"href": runLink(id), "class": verdict, "title": verdict, "tabindex": -1});
    const times = latest.map(run => run.recovery_time).filter(Number.isFinite).slice(-3);
    return make("article.card.experiment", {"data-key": name},
        make("h3", {}, make("a", {href: historyLink(name)}, name)),
        make("div.course", {"aria-hidden": "true"}, latest.map(mark)),
        make("small.muted", {}, `${verdicts.passed ?? 0} of ${count(runs, "run")} passed`,
             times.length > 0 && ` · recovered in ${times.map(SquallRun.duration).join(" → ")}`));
}

function runRow({id, name, started, elapsed, verdict, reason, user, faults}) {
    return [id, [
        badge(verdict), [make("a", {href: runLink(id)}, name), reason && make("p.muted", {}, reason)],
        names(faults), moment(started), SquallRun.duration(elapsed), user,
    ]];
}

// One run more than a page is asked for, to know whether there is another page.
function listing(parameters, runs) {
    if (!runs.length)
        return empty("No runs", query(parameters) ? "None fits these filters." : "None is recorded yet.");
    return [
        table(["Verdict", "Experiment", "Faults", "Started", "Took", "By"],
              runs.slice(0, PAGE).map(runRow)),
        make("nav.actions", {"aria-label": "Paging"},
             parameters.before && make("a", {href: link({...parameters, before: null})}, "Newest"),
             runs.length > PAGE &&
                 make("a.older", {href: link({...parameters, before: runs[PAGE - 1].id})}, "Older →"))];
}

export function historyPage({root, signal, parameters}) {
    const filter = filterOf(parameters), trends = make("div", {}), runs = make("div", {});
    const ask = (path, more) => () => get(`${path}?${query({...filter, ...more})}`, {signal});
    root.append(filterForm(parameters), trends, runs);
    watch({root: trends, signal}, 5, ask("/trends", {limit: MOST_TRENDS}),
          answer => make("div.tiles", {}, answer.trends.map(trendTile)));
    watch({root: runs, signal}, 5, ask("/runs", {before: parameters.before, limit: PAGE + 1}),
          answer => listing(parameters, answer.runs));
}
