// For the pages that show one answer of the server.

import {poll} from "./api.js";
import {paint} from "./dom.js";
import {failure} from "./parts.js";

// Paints `draw(await load())` into `root` every so many seconds, and after each action. If `load`
// fails, the error stands above the last answer. Returns a function that paints that again.
export function watch({root, signal}, seconds, load, draw) {
    let answer, problem;
    const repaint = () => paint(root, failure(problem), answer ? draw(answer) : !problem && "Loading…");
    const look = async () => {
        try {
            answer = await load();
            problem = null;
        } catch (error) {
            problem = error;
        }
        repaint();
    };
    repaint();
    addEventListener("acted", poll(look, seconds, signal), {signal});
    return repaint;
}
