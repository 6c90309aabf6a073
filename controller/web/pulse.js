// What every page needs to know: whether the server answers, what runs, and the hosts' status.

import {get, poll} from "./api.js";

// `silentSince` is a Date while the server does not answer. The errors are those of the last look.
export const pulse = {running: null, status: null, silentSince: null,
                      historyError: null, statusError: null};

const announce = () => dispatchEvent(new Event("pulse"));
let heard = new Date();

async function lookAtRuns() {
    try {
        pulse.running = (await get("/runs?verdict=running&limit=100", {patience: 4000})).runs;
        pulse.historyError = pulse.silentSince = null;
    } catch (error) {
        pulse.historyError = error.status ? error : null;
        pulse.silentSince = error.status ? null : heard;
    }
    if (!pulse.silentSince)
        heard = new Date();
    announce();
}

async function lookAtStatus() {
    try {
        pulse.status = await get("/status");
        pulse.statusError = null;
    } catch (error) {
        pulse.statusError = error;
    }
    announce();
}

export function startPulse() {
    const forever = new AbortController().signal;
    addEventListener("acted", poll(lookAtRuns, 1, forever));
    addEventListener("acted", poll(lookAtStatus, 2, forever));
}
