// The token, and requests to the server.

const TOKEN = "squall-token";
const PATIENCE_MS = 60000;

// Filled from /session.
export const session = {role: null, user: null};

export const token = {
    get: () => sessionStorage.getItem(TOKEN),
    set: value => sessionStorage.setItem(TOKEN, value),
    forget: () => sessionStorage.removeItem(TOKEN),
};

export function signOut() {
    token.forget();
    location.reload();
}

// An error has the `status` of the server's answer, or none if there was no answer.
async function request(path, {method, body, signal, patience = PATIENCE_MS}) {
    const headers = {Authorization: `Bearer ${token.get()}`};
    if (body)
        headers["Content-Type"] = "application/json";
    const signals = [AbortSignal.timeout(patience), signal].filter(Boolean);
    const response = await fetch(`api/v1${path}`, {
        method, headers, body: JSON.stringify(body), cache: "no-store",
        signal: AbortSignal.any(signals),
    }).catch(() => { throw new Error("The server does not answer."); });
    if (response.ok)
        return response;
    if (response.status === 401 && session.role)
        signOut();
    const {error} = await response.json().catch(() => ({}));
    const message = error ? error.message : `The server answered ${response.status}.`;
    throw Object.assign(new Error(message), {status: response.status});
}

export const get = async (path, options = {}) => (await request(path, options)).json();

export const post = async (path, body = {}) => (await request(path, {method: "POST", body})).json();

// A plain link could not carry the token.
export async function download(path, name) {
    const href = URL.createObjectURL(await (await request(path, {})).blob());
    Object.assign(document.createElement("a"), {href, download: name}).click();
    setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}

// A query string of the members that have a value.
export const query = members =>
    new URLSearchParams(Object.entries(members).filter(([, value]) => value)).toString();

// Calls `look` again and again until `signal` aborts, and never twice at once. A slow answer
// lengthens the pause, and a hidden tab asks nothing. Returns a function that ends the pause.
export function poll(look, seconds, signal) {
    let wake = () => {}, hurried = false;
    const hurry = () => {
        hurried = true;
        wake();
    };
    document.addEventListener("visibilitychange", hurry, {signal});
    (async () => {
        while (!signal.aborted) {
            const began = performance.now();
            hurried = false;
            if (!document.hidden)
                await look().catch(reportError);
            const pause = Math.max(seconds * 1000, Math.min(performance.now() - began, 5000));
            await new Promise(resolve => {
                wake = resolve;
                setTimeout(resolve, hurried ? 0 : pause);
            });
        }
    })();
    return hurry;
}
