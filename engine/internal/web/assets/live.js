// Keeps the parts that are marked data-live up to date. The page's own address
// sends its content again whenever that changes.
"use strict";

const offline = document.getElementById("offline");
const focusable = "a[href], button, summary, [tabindex]";
const shown = new Map();
let events;
let ended = false;
let silence;

// heard puts off the warning that the server has stopped answering. It sends something every two seconds.
function heard() {
  offline.hidden = true;
  clearTimeout(silence);
  silence = setTimeout(() => (offline.hidden = ended || document.hidden), 10000);
}

// replace keeps the reader's place: the focus, open details and sideways scrolling.
function replace(part, fresh) {
  const all = (selector) => [...part.querySelectorAll(selector)];
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const alike = (e) => e.tagName === focused.tagName && e.id === focused.id && e.href === focused.href;
  const place = focused && all(focusable).filter(alike).indexOf(focused);
  const open = all("details").map((e) => e.open);
  const scrolled = all(".scroll, pre").map((e) => e.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  all("details").forEach((e, i) => (e.open = open[i]));
  all(".scroll, pre").forEach((e, i) => (e.scrollLeft = scrolled[i]));
  if (focused) all(focusable).filter(alike)[place]?.focus({ preventScroll: true });
}

function connect() {
  const address = new URL(location.href);
  address.searchParams.set("key", document.documentElement.dataset.key);
  events = new EventSource(address);
  if (offline.hidden) heard();
  events.addEventListener("alive", heard);
  events.onerror = () => (offline.hidden = false);
  events.addEventListener("page", (event) => {
    heard();
    const page = new DOMParser().parseFromString(JSON.parse(event.data), "text/html");
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const part = document.getElementById(fresh.id);
      if (part && shown.get(fresh.id) !== fresh.innerHTML) {
        shown.set(fresh.id, fresh.innerHTML);
        replace(part, fresh);
      }
    }
  });
  events.addEventListener("end", () => {
    ended = true;
    events.close();
  });
}

for (const part of document.querySelectorAll("[data-live]")) shown.set(part.id, part.innerHTML);
// A browser has only a few connections to one host, so hidden tabs give theirs up.
document.addEventListener("visibilitychange", () => {
  events?.close();
  if (!document.hidden && !ended) connect();
});
if (!document.hidden) connect();
