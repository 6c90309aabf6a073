// The Halt button, and the notices above every page. The replies of one host lack the members that
// those of a fleet have.

import {post} from "./api.js";
import {byId, make, paint} from "./dom.js";
import {ask, control, count, lines, mayOperate, names, notice} from "./parts.js";
import {pulse} from "./pulse.js";

// Of the last halt or resume from this page: {kind, title, details}.
let outcome = null;

const strong = text => make("strong", {}, text);

// Whatever a reply says was not done, a sentence each.
export function shortfalls({unanswered = [], problems = [], left = [], reason}) {
    const all = [...problems, ...left.map(sentence => `Not undone: ${sentence}`),
                 ...unanswered.map(silent => `${silent.host} did not confirm: ${silent.reason}`)];
    return all.length === 0 && reason ? [reason] : all;
}

function report(kind, title, details = []) {
    outcome = kind && {kind, title, details};
    drawNotices();
}

function reportHalt(reply) {
    const details = shortfalls(reply), {asked = 1, answered = 1} = reply;
    if (reply.latched === false)
        details.unshift("The halt is not on the fleet's record: other hosts still accept runs.");
    const tally = `${answered.toLocaleString("en")} of ${count(asked, "host")} confirmed`;
    if (details.length)
        report("bad", `The halt is incomplete: ${tally}. Faults may still be active.`, details);
    else
        report("good", `${tally} the halt. Every fault there is undone.`);
}

// Never disabled while under way: a second click is a second try.
async function halt() {
    byId("dialog").close();
    report("warn", "Halting…");
    scrollTo(0, 0);
    try {
        reportHalt(await post("/halt"));
    } catch (error) {
        report("bad", "The halt was not confirmed. Try again, or run `squall halt`.", [error.message]);
    }
    dispatchEvent(new Event("acted"));
}

function askToResume() {
    ask("Lift the halt?", make("p", {}, "Runs can then start again, scheduled ones too."), "Resume",
        async () => {
            const details = shortfalls(await post("/resume"));
            report(details.length > 0 && "bad", "The halt was not lifted everywhere.", details);
        });
}

function haltedNotice({halted, halted_hosts: hosts = []}) {
    const text = halted ? [strong("Halted."), " No run can start until someone resumes."]
        : [strong(`${count(hosts.length, "host")} halted:`), ` ${names(hosts)}`];
    return (halted || hosts.length > 0) &&
        notice("warn.halted", "halted", text, control("button", "Resume", "resume", askToResume));
}

function troubleNotice({owed = [], left, problems}) {
    const debts = owed.map(({name, run}) => `${name} (${run}) still owes its rollback`);
    const all = [...shortfalls({left, problems}), ...debts];
    return all.length > 0 && notice("bad", "trouble", [strong("Needs attention"), lines(all)]);
}

function silenceNotice({unanswered = []}) {
    return unanswered.length > 0 && notice("warn", "silence", [
        strong(`No status from ${count(unanswered.length, "host")}:`),
        ` ${names(unanswered.map(({host}) => host))}`]);
}

function drawNotices() {
    const {status, statusError, historyError, silentSince} = pulse;
    const dismiss = make("button.quiet", {onclick: () => report(null)}, "Dismiss");
    paint(byId("notices"),
          outcome && notice(outcome.kind, "outcome", [strong(outcome.title), lines(outcome.details)],
                            dismiss),
          status && !statusError && !silentSince &&
              [haltedNotice(status), troubleNotice(status), silenceNotice(status)],
          statusError && !silentSince &&
              notice("bad", "status", `The hosts' status is not known: ${statusError.message}`),
          historyError &&
              notice("bad", "history", `The history cannot be read: ${historyError.message}`));
}

export function startHalt() {
    byId("halt").onclick = halt;
    byId("halt").disabled = !mayOperate();
    addEventListener("pulse", drawNotices);
}
