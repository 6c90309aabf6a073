// The experiments of the server's folder, and their schedules.

import {get, post} from "./api.js";
import {make} from "./dom.js";
import {ask, badge, control, empty, historyLink, moment, runLink, table} from "./parts.js";
import {watch} from "./watch.js";

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

const problemText = problem => problem && make("pre.problem", {}, problem);

// Only the variables that were changed are sent.
function askToStart({name, description, vars, problem}) {
    const fields = Object.entries(vars || {}).map(
        ([key, value]) => make("input", {"data-name": key, "value": String(value), "autocomplete": "off"}));
    ask(`Start ${name}?`, [
        description && make("p", {}, description),
        make("p.muted", {}, "This injects real faults."),
        problem && make("p.problem", {}, "Its file is broken, so the last good version will run."),
        fields.map(field => make("label", {}, field.dataset.name, field)),
    ], "Start", async () => {
        const changed = fields.filter(field => field.value !== field.defaultValue);
        const set = Object.fromEntries(changed.map(field => [field.dataset.name, field.value]));
        location.hash = runLink((await post("/runs", {experiment: name, set})).id);
    });
}

function experimentCard(experiment) {
    const {name, file, description, problem, running} = experiment;
    return make("article.card.experiment", {"data-key": file},
        make("h2", {}, name || file),
        name && make("code.muted", {}, file),
        description && make("p", {}, description),
        problemText(problem),
        name && make("div.actions", {},
            make("a", {href: historyLink(name)}, "History"),
            running ? make("a", {href: "#/live"}, badge("running"))
                : control("button.primary", "Start…", `start ${name}`, () => askToStart(experiment))));
}

export function experimentsPage(page) {
    watch(page, 3, () => get("/experiments", page), ({experiments}) => experiments.length
        ? make("div.tiles", {}, experiments.map(experimentCard))
        : empty("No experiments", "Put their files in the folder that the server was given."));
}

function fromNow(time) {
    const wait = time - Date.now() / 1000;
    const [unit, seconds] = UNITS.find(([, length]) => wait >= 2 * length) ?? ["second", 1];
    return new Intl.RelativeTimeFormat("en").format(Math.round(wait / seconds), unit);
}

function nextRuns([first, ...later]) {
    if (!first)
        return "None";
    return [make("div", {}, moment(first), `, ${fromNow(first)}`),
            later.slice(0, 2).map(time => make("div.muted", {}, moment(time)))];
}

function scheduleRow({name, file, schedule, next, suspended, problem}) {
    const resume = async () => {
        await post(`/schedules/${encodeURIComponent(name)}/resume`);
        return `${name} is scheduled again.`;
    };
    return [file, [
        name ? make("a", {href: historyLink(name)}, name) : file,
        make("code", {}, schedule),
        suspended ? "None" : nextRuns(next || []),
        [suspended && [badge("suspended"), make("p", {}, suspended)], problemText(problem)],
        suspended && control("button", "Resume", `resume ${name}`, resume),
    ]];
}

export function schedulesPage(page) {
    watch(page, 3, () => get("/schedules", page), ({leader, schedules}) => schedules.length
        ? [table(["Experiment", "Schedule", "Next runs", "", ""], schedules.map(scheduleRow)),
           make("p.muted", {}, `Next runs are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`,
                !leader && " This server is standing by: it is not the one that starts them.")]
        : empty("Nothing is scheduled", "Give an experiment a ", make("code", {}, "schedule"), "."));
}
