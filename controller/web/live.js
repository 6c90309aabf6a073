// The runs under way, and the page of one run. Both show a run as a card: what run.js draws, and
// the run's controls.

import {download, poll, post} from "./api.js";
import {make, paint, steadily} from "./dom.js";
import {fetchDossier} from "./dossier.js";
import {shortfalls} from "./halt.js";
import {attempt, control, empty, failure, historyLink, mayOperate, names, notice, runLink} from "./parts.js";
import {pulse} from "./pulse.js";

const REPORTS = [["Report", "report.html"], ["Markdown", "report.md"], ["JUnit", "junit.xml"]];
const NOTE_CHARACTERS = 2000;
// How long a run that was just started is given to appear in the history.
const RECORDING_MS = 3000;

const order = (id, verb, body) => post(`/runs/${encodeURIComponent(id)}/${verb}`, body);

function stopButton(id) {
    return control("button.danger.stop", "Stop", `stop ${id}`, async () => {
        const missed = shortfalls(await order(id, "stop"));
        if (missed.length)
            throw new Error(`The stop is incomplete. ${names(missed)}`);
        return "Stopped.";
    });
}

// The question goes with the answer, so that a late click cannot pass the next gate.
function gates(id, questions) {
    const answer = (what, label, verb, question) =>
        control(what, label, `${verb} ${id} ${question}`, async () => {
            await order(id, verb, {question});
        });
    return questions.map(question => notice("warn.gate", `gate ${question}`,
        [make("small", {}, "Waiting for approval"), make("strong", {}, question)],
        answer("button.primary.approve", "Approve", "approve", question),
        answer("button.decline", "Decline", "decline", question)));
}

function noteForm(id) {
    const onsubmit = event => {
        const field = event.target.elements.note, text = field.value;
        event.preventDefault();
        attempt(`note ${id}`, async () => {
            await order(id, "notes", {text});
            if (field.value === text)
                field.value = "";
            return "The note is on the timeline.";
        });
    };
    return make("form.noting", {onsubmit},
        make("input", {"name": "note", "required": true, "maxlength": NOTE_CHARACTERS,
                       "autocomplete": "off", "aria-label": "Note", "placeholder": "What do you see?"}),
        make("button", {}, "Add note"));
}

function reportButtons({id, name}) {
    return REPORTS.map(([label, file]) => make("button.download", {
        onclick: () => attempt(file, () =>
            download(`/runs/${encodeURIComponent(id)}/${file}`, `${name}-${id}-${file}`)),
    }, `↓ ${label}`));
}

function controls(dossier) {
    const {id, name, verdict, waiting} = dossier;
    const live = verdict === "running";
    return [
        make("div.toolbar", {}, mayOperate() && noteForm(id),
             make("div.actions", {},
                  location.hash === runLink(id) ? make("a", {href: historyLink(name)}, "All its runs")
                      : make("a", {href: runLink(id)}, "Open"),
                  live ? stopButton(id) : reportButtons(dossier))),
        live && gates(id, waiting)];
}

// Returns an element that follows the run until `signal` aborts.
function runCard(id, signal) {
    const top = make("div.controls", {}), picture = make("div.picture", {});
    let dossier, drawing, compared, wanted = true;
    // The previous run is not known until this one has reached the history.
    const draw = () => {
        if (drawing && compared === dossier.previous?.id) {
            drawing.update(dossier);
            return;
        }
        drawing?.destroy();
        drawing = SquallRun.draw(picture, dossier, dossier.previous);
        compared = dossier.previous?.id;
    };
    const look = async () => {
        if (!wanted && dossier.verdict !== "running")
            return;
        wanted = false;
        try {
            dossier = await fetchDossier(id, dossier, signal);
        } catch (error) {
            wanted = true;
            if (error.status)
                paint(top, dossier && controls(dossier), failure(error));
            return;
        }
        if (signal.aborted)
            return;
        paint(top, controls(dossier));
        steadily(draw);
    };
    const hurry = poll(look, 1, signal);
    addEventListener("acted", () => {
        wanted = true;
        hurry();
    }, {signal});
    signal.addEventListener("abort", () => drawing?.destroy());
    paint(top, make("p.muted", {}, "Loading…"));
    return make("article.run-card", {"data-run": id}, top, picture);
}

// The hosts know of it, but it is in another controller's history, or another user's.
function strangerCard({run, name, phase, hosts = [], faults = [], gates: open = []}) {
    const summaries = [...new Set(faults.map(fault => fault.summary))];
    return make("article.card.stranger", {"data-key": run},
        make("div.toolbar", {},
             make("div", {}, make("h2", {}, name),
                  make("p.muted", {}, [run, phase, names(hosts), "not in this server's history"]
                      .filter(Boolean).join(" · "))),
             stopButton(run)),
        summaries.length > 0 && make("p", {}, names(summaries)),
        gates(run, open.map(gate => gate.question)));
}

// A run that ends stays until the page is left, so that its verdict is seen.
export function livePage({root, signal}) {
    const cards = make("div", {}), rest = make("div", {}), shown = new Set();
    const draw = () => {
        for (const {id} of [...pulse.running || []].reverse().filter(run => !shown.has(run.id))) {
            shown.add(id);
            cards.append(runCard(id, signal));
        }
        const known = pulse.status && !pulse.statusError;
        const strangers = known ? pulse.status.runs.filter(({run}) => !shown.has(run)) : [];
        paint(rest, strangers.filter(run => run.age_ms > RECORDING_MS).map(strangerCard),
              known && pulse.running && shown.size + strangers.length === 0 &&
                  empty("No run is active", make("a", {href: "#/experiments"}, "Start an experiment"),
                        ", or look through ", make("a", {href: "#/history"}, "the history"), "."));
    };
    root.append(rest, cards);
    addEventListener("pulse", draw, {signal});
    draw();
}

export function runPage({root, signal, argument}) {
    root.append(runCard(argument, signal));
}
