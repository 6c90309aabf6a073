// Signs in, and shows the page that the URL's fragment names.
//
// A page is a function of ({root, signal, argument, parameters}). It draws into `root` until
// `signal` aborts.

import {get, session, signOut, token} from "./api.js";
import {byId, make, paint, steadily} from "./dom.js";
import {experimentsPage, schedulesPage} from "./experiments.js";
import {fleetPage} from "./fleet.js";
import {startHalt} from "./halt.js";
import {historyPage} from "./history.js";
import {livePage, runPage} from "./live.js";
import {mayOperate} from "./parts.js";
import {pulse, startPulse} from "./pulse.js";

const PAGES = new Map([
    ["live", {title: "Live", show: livePage}],
    ["experiments", {title: "Experiments", show: experimentsPage}],
    ["schedules", {title: "Schedules", show: schedulesPage}],
    ["fleet", {title: "Fleet", show: fleetPage}],
    ["history", {title: "History", show: historyPage}],
    ["runs", {show: runPage}],
]);
let current = "live", leaving = new AbortController();

function drawBar() {
    const running = pulse.silentSince ? [] : pulse.running || [];
    const waits = running.some(run => run.waiting.length > 0);
    const tally = running.length > 0 && make(`span.badge.${waits ? "warn" : "running"}`, {}, running.length);
    paint(byId("pages"), [...PAGES].map(([name, {title}]) => title &&
        make("a", {"href": `#/${name}`, "aria-current": name === current && "page"}, title,
             name === "live" && tally)));
    document.title = `${waits ? "Approval needed · " : ""}Squall`;
    steadily(() => { byId("offline").hidden = !pulse.silentSince; });
    byId("page").classList.toggle("stale", Boolean(pulse.silentSince));
    paint(byId("offline"), pulse.silentSince &&
        `The server cannot be reached. This page is as of ${pulse.silentSince.toLocaleTimeString()}.`);
}

function route() {
    const [, name, argument, search] = /^#\/(\w+)\/?([\w-]*)\??(.*)/.exec(location.hash) || [];
    const root = make("div", {});
    current = PAGES.has(name) ? name : "live";
    leaving.abort();
    leaving = new AbortController();
    byId("dialog").close();
    byId("page").replaceChildren(root);
    PAGES.get(current).show({root, signal: leaving.signal, argument,
                             parameters: Object.fromEntries(new URLSearchParams(search))});
    drawBar();
    scrollTo(0, 0);
}

async function signIn() {
    try {
        Object.assign(session, await get("/session"));
    } catch (error) {
        if (error.status === 401)
            token.forget();
        byId("refusal").textContent = error.status === 401 ? "That token is not valid." : error.message;
        byId("sign-in").hidden = false;
        return;
    }
    byId("sign-in").hidden = true;
    byId("token").value = "";
    byId("app").hidden = false;
    byId("who").textContent = mayOperate() ? session.user : `${session.user} (read only)`;
    addEventListener("pulse", drawBar);
    startHalt();
    startPulse();
    route();
}

// The fragment is replaced, so that the token stays out of the address bar and of the Back list.
function takeTokenFromAddress() {
    const given = new URLSearchParams(location.hash.slice(1).replace(/\+/g, "%2B")).get("token");
    if (given) {
        token.set(given);
        history.replaceState(null, "", location.pathname);
    }
    return given;
}

addEventListener("hashchange", () => {
    if (takeTokenFromAddress()) {
        location.reload();
    } else if (session.role) {
        route();
        byId("page").focus({preventScroll: true});
    }
});
byId("sign-out").onclick = signOut;
byId("sign-in").onsubmit = async event => {
    const button = event.target.querySelector("button");
    event.preventDefault();
    token.set(byId("token").value.trim());
    button.disabled = true;
    await signIn();
    button.disabled = false;
};

takeTokenFromAddress();
if (token.get()) {
    signIn();
} else {
    byId("sign-in").hidden = false;
    byId("token").focus();
}
