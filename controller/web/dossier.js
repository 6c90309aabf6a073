// Keeps a run's dossier up to date, asking only for what is new.

import {get} from "./api.js";

// The latest seconds are asked for again, since more may have been written about them.
const OVERLAP = 5;

function joinSeries(old = {at: []}, fresh = {at: []}, after) {
    const kept = old.at.filter(at => at <= after).length;
    const joined = {...old, ...fresh};
    const column = (series, name) => series[name] || series.at.map(() => null);
    for (const name of Object.keys(joined).filter(key => Array.isArray(joined[key])))
        joined[name] = column(old, name).slice(0, kept).concat(column(fresh, name));
    return joined;
}

function join(old, fresh, after) {
    const probes = Object.keys({...old.series, ...fresh.series});
    return {
        ...old, ...fresh,
        timeline: old.timeline.filter(({at}) => at <= after).concat(fresh.timeline),
        series: Object.fromEntries(
            probes.map(name => [name, joinSeries(old.series[name], fresh.series[name], after)])),
    };
}

// `old` is what this returned last time, if anything. A run is read whole when it is over, and
// each minute, since the history thins the series of a long one.
export async function fetchDossier(id, old, signal) {
    const path = `/runs/${encodeURIComponent(id)}`;
    const after = old && old.verdict === "running" ? Math.floor(old.elapsed) - OVERLAP : 0;
    const fresh = after > 0 && await get(`${path}?after=${after}`, {signal});
    const minute = run => Math.floor(run.elapsed / 60);
    const follows = fresh && fresh.verdict === "running" && minute(fresh) === minute(old);
    return follows ? join(old, fresh, after) : get(path, {signal});
}
