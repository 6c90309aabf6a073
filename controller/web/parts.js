// The words and small elements that several pages share.

import {session} from "./api.js";
import {byId, make, paint, steadily} from "./dom.js";

const MOST_NAMES = 12;
const underWay = new Set();
let toastTimer;

export const count = (number, noun) =>
    `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Of seconds since 1970, in the browser's time zone.
export function moment(seconds) {
    const date = new Date(seconds * 1000);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    return make("time", {title: date.toString()}, date.toLocaleString(undefined, {
        year, weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit",
    }));
}

export function names(list) {
    const rest = list.length - MOST_NAMES;
    return list.slice(0, MOST_NAMES).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

// Long lists start folded, and every line can be reached.
export function lines(list) {
    const items = some => make("ul", {}, some.map(line => make("li", {}, line)));
    const rest = list.slice(MOST_NAMES);
    return [list.length > 0 && items(list.slice(0, MOST_NAMES)),
            rest.length > 0 && make("details", {}, make("summary", {}, `${rest.length} more`),
                                    make("pre", {}, rest.join("\n")))];
}

export const badge = word => make("span", {class: `badge ${word}`}, word);
export const runLink = id => `#/runs/${encodeURIComponent(id)}`;
export const historyLink = name => `#/history?name=${encodeURIComponent(name)}`;
export const empty = (title, ...more) =>
    make("div.card.vacant", {"data-key": "vacant"}, make("h2", {}, title), make("p", {}, more));
export const notice = (kind, key, text, ...buttons) =>
    make(`div.notice.${kind}`, {"data-key": key}, make("div", {}, text), buttons);
export const failure = error => error && notice("bad", "failure", error.message);

// `rows` are [key, cells].
export function table(headings, rows) {
    const row = ([key, cells]) =>
        make("tr", {"data-key": key}, cells.map(cell => make("td", {}, cell)));
    return make("div.card.listing", {"data-key": "listing"}, make("table", {},
        make("thead", {}, make("tr", {}, headings.map(text => make("th", {scope: "col"}, text)))),
        make("tbody", {}, rows.map(row))));
}

export function toast(kind, text) {
    const clear = () => paint(byId("toast"));
    clearTimeout(toastTimer);
    paint(byId("toast"),
          notice(kind, "toast", text, make("button.quiet", {onclick: clear}, "Dismiss")));
    if (kind === "good")
        toastTimer = setTimeout(clear, 4000);
}

// Does `action` once however often it is asked meanwhile, and shows what it returns or throws.
export async function attempt(key, action) {
    if (underWay.has(key))
        return;
    underWay.add(key);
    try {
        const outcome = await action();
        if (outcome)
            toast("good", outcome);
    } catch (error) {
        toast("bad", error.message);
    }
    underWay.delete(key);
    dispatchEvent(new Event("acted"));
}

export const mayOperate = () => session.role === "operator";

// A button for operators. `key` says what it does, and to what.
export function control(what, label, key, action) {
    return make(what, {
        "type": "button", "data-key": key, "disabled": !mayOperate(),
        "title": !mayOperate() && "This token may only read", "onclick": () => attempt(key, action),
    }, label);
}

// Asks in a dialog, which stays open with the error if `action` fails. That is given the form.
export function ask(title, content, label, action) {
    const dialog = byId("dialog"), problem = make("p.problem", {role: "alert"});
    const confirm = make("button.primary.confirm", {}, label);
    const onsubmit = async event => {
        event.preventDefault();
        confirm.disabled = true;
        try {
            await action(event.target);
            dialog.close();
        } catch (error) {
            problem.textContent = error.message;
        }
        confirm.disabled = false;
        dispatchEvent(new Event("acted"));
    };
    const cancel = make("button", {type: "button", onclick: () => dialog.close()}, "Cancel");
    dialog.replaceChildren(make("form", {onsubmit},
        make("h2", {id: "dialog-title"}, title), content, problem,
        make("div.actions", {}, cancel, confirm)));
    dialog.onkeydown = event => event.key === "Escape" && dialog.close();
    // A modal dialog would put Halt out of reach.
    steadily(() => dialog.show());
}
