// The hosts, and the budget in use. However many hosts there are, only a page of them is drawn.

import {get} from "./api.js";
import {make} from "./dom.js";
import {badge, count, lines, notice, table} from "./parts.js";
import {pulse} from "./pulse.js";
import {watch} from "./watch.js";

const PAGE = 100, MOST_GROUPS = 12;

function gauge(label, used, limit, remark) {
    const limited = Number.isInteger(limit);
    return make("div.card.gauge", {},
        make("small", {}, label),
        make("div", {}, make("strong", {}, used.toLocaleString("en")),
             limited && ` of ${limit.toLocaleString("en")}`),
        limited && make("progress", {"value": used, "max": limit, "aria-label": label}),
        make("small", {}, remark || !limited && "No limit"));
}

function budgetGauges({runs, max_runs: maxRuns, max_hosts: maxHosts, group_by: label, groups}) {
    const struck = groups.reduce((sum, group) => sum + group.struck, 0);
    const busiest = [...groups].sort((one, other) => other.struck - one.struck).slice(0, MOST_GROUPS);
    return [gauge("Runs", runs.length, maxRuns), gauge("Hosts struck", struck, maxHosts),
            busiest.map(group => gauge(label ? `${label}=${group.name || ""}` : "Share allowed",
                group.struck, group.allowed, `${count(group.hosts, "host")}, ${group.down} down`))];
}

// The list of hosts is costly and so seldom read. The status has their faults as of now.
function faultsByHost(hosts) {
    const faults = new Map(hosts.map(host => [host.name, []]));
    for (const fault of pulse.status ? pulse.status.runs.flatMap(run => run.faults) : [])
        (faults.get(fault.host || hosts[0].name) || []).push(fault.summary);
    return faults;
}

function hostRows(hosts) {
    const faults = faultsByHost(hosts);
    const rank = row => row.faults.length ? 0 : row.state === "up" ? 2 : 1;
    return hosts.map(host => ({
        ...host, faults: faults.get(host.name),
        labels: Object.entries(host.labels || {}).map(([key, value]) => `${key}=${value}`),
    })).sort((one, other) => rank(one) - rank(other));
}

function hostRow({name, state, reason, labels, faults, squall, supported}) {
    return [name, [
        make("strong", {}, name), [badge(state), reason && make("p.muted", {}, reason)],
        labels.map(label => make("code.tag", {}, label)), lines(faults),
        supported && make("span", {title: supported.join(", ")}, count(supported.length, "kind")), squall,
    ]];
}

export function fleetPage(page) {
    let words = [], most = PAGE;
    const matches = ({name, state, labels, faults}) => {
        const text = [name, state, ...labels, ...faults].join(" ").toLowerCase();
        return words.every(word => text.includes(word));
    };
    const oninput = event => {
        words = event.target.value.toLowerCase().split(/\s+/);
        most = PAGE;
        repaint();
    };
    const showMore = () => {
        most += PAGE;
        repaint();
    };
    const draw = ({hosts, problems = []}) => {
        const found = hostRows(hosts).filter(matches), {budget} = pulse.status || {};
        const tally = state => hosts.filter(host => host.state === state).length;
        return [
            problems.length > 0 && notice("bad", "problems", lines(problems)),
            make("div.gauges", {"data-key": "gauges"},
                 gauge("Hosts up", tally("up"), hosts.length,
                       `${tally("down")} down, ${tally("halted")} halted`),
                 budget && budgetGauges(budget)),
            make("div.toolbar", {"data-key": "search"},
                 make("input", {"type": "search", oninput, "aria-label": "Find hosts",
                                "placeholder": "Name, label, state or fault"}),
                 make("span.muted", {}, count(found.length, "host"))),
            table(["Host", "State", "Labels", "Active faults", "Supports", "Version"],
                  found.slice(0, most).map(hostRow)),
            found.length > most && make("button", {onclick: showMore}, "Show more"),
        ];
    };
    const repaint = watch(page, 30, () => get("/fleet", page), draw);
    addEventListener("pulse", repaint, {signal: page.signal});
}
