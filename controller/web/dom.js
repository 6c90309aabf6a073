// Makes elements, and brings the page up to date without disturbing whoever is using it.

const HANDLERS = ["onclick", "onsubmit", "oninput"];
const STEADY_MS = 800;
let pointer = null;

export const byId = id => document.getElementById(id);

const present = children => children.flat(Infinity).filter(child => child || child === 0);

// `what` is a tag with any classes: "p.muted". Strings among the children become text, never markup.
export function make(what, attributes, ...children) {
    const [tag, ...classes] = what.split(".");
    const element = document.createElement(tag);
    if (classes.length)
        element.className = classes.join(" ");
    for (const [name, value] of Object.entries(attributes)) {
        if (HANDLERS.includes(name))
            element[name] = value;
        else if (value || value === 0)
            element.setAttribute(name, value === true ? "" : value);
    }
    for (const child of present(children))
        element.append(child);
    return element;
}

const identity = node => `${node.nodeName} ${node.dataset ? node.dataset.key : ""}`;

function adjust(node, model) {
    if (!node.attributes) {
        if (node.data !== model.data)
            node.data = model.data;
        return;
    }
    for (const name of node.getAttributeNames())
        if (!model.hasAttribute(name) && name !== "inert" && name !== "open")
            node.removeAttribute(name);
    for (const {name, value} of model.attributes)
        if (node.getAttribute(name) !== value)
            node.setAttribute(name, value);
    for (const name of HANDLERS)
        node[name] = model[name];
    adjustChildren(node, [...model.childNodes]);
}

// Nodes that stay are never moved, since that would take the focus from them.
function adjustChildren(parent, models) {
    const wanted = new Set(models.map(identity));
    for (const node of [...parent.childNodes])
        if (!wanted.has(identity(node)))
            node.remove();
    models.forEach((model, index) => {
        const node = parent.childNodes[index];
        if (node && identity(node) === identity(model))
            adjust(node, model);
        else
            parent.insertBefore(model, node || null);
    });
    while (parent.childNodes.length > models.length)
        parent.lastChild.remove();
}

function buttonUnderPointer() {
    const element = pointer && document.elementFromPoint(pointer.clientX, pointer.clientY);
    return element && element.closest("button:not(#halt)");
}

// A button that `change` brings under the pointer takes no click for a moment: that click was
// meant for whatever was there before.
export function steadily(change) {
    const before = buttonUnderPointer();
    change();
    const after = buttonUnderPointer();
    if (after && after !== before) {
        after.inert = true;
        setTimeout(() => { after.inert = false; }, STEADY_MS);
    }
}

// Makes `parent` hold the like of `children`, keeping the elements that are there, and so their
// focus and typed text. An element with another `data-key` is another element.
export function paint(parent, ...children) {
    steadily(() => adjustChildren(parent, [...make("div", {}, children).childNodes]));
}

addEventListener("pointermove", event => { pointer = event; });
