// Keeps a page current, and lets its log grow in place. Every page works without this file.
// It builds no HTML: all that it inserts was rendered, and escaped, by the server.

const interval = 2000, maxInterval = 30000;
// While a log is followed, its start is dropped beyond this many bytes.
const maxFollowed = 512 * 1024;

const $ = (id, root = document) => root.getElementById(id);

// load returns null if the server chose to skip a refresh.
async function load(url, headers) {
  const response = await fetch(location.origin + url, { headers, signal: AbortSignal.timeout(60000) });
  if (!response.ok) throw response;
  return response.status === 204 ? null : new DOMParser().parseFromString(await response.text(), "text/html");
}

// patch makes a node like another in place, which keeps the focus, the selection and open dialogs.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) return void (node.data = fresh.data);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...node.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = node.firstChild;
  for (const child of [...fresh.childNodes]) {
    const named = child.id && [...node.children].find((old) => old.id === child.id);
    // What stands before a named node goes, since moving that one would take its focus.
    while (named && next !== named) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (next?.nodeName === child.nodeName && next.id === child.id) {
      patch(next, child);
      next = next.nextSibling;
    } else {
      node.insertBefore(child, next);
    }
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

// Log shows chunks of one log that meet end to start.
class Log {
  lines = $("lines");
  scroller = $("console");
  follow = $("follow");

  constructor() {
    this.follow.parentElement.hidden = !("live" in document.body.dataset);
    this.follow.checked = !("more" in this.last) && !$("found");
    this.follow.onchange = () => this.follow.checked && this.scrollToEnd();
    this.scroller.onscroll = () => {
      if (this.below > 40) this.follow.checked = false;
    };
    $("earlier").onclick = (event) => this.extend(event, { before: this.first.start });
    $("later").onclick = (event) => this.extend(event, { from: this.last.end });
    if ($("found")) $("found").scrollIntoView({ block: "center" });
    else if (!new URLSearchParams(location.search).has("from")) this.scrollToEnd();
  }

  get first() { return this.lines.firstElementChild.dataset; }
  get last() { return this.lines.lastElementChild.dataset; }
  get below() { return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight; }

  scrollToEnd() { this.scroller.scrollTop = this.scroller.scrollHeight; }

  async extend(event, place) {
    event.preventDefault();
    const link = event.currentTarget;
    this.follow.checked = false;
    const page = await load(`${location.pathname}/lines?${new URLSearchParams({ log: this.last.log, ...place })}`).catch(() => location.assign(link.href));
    const chunk = page && $("lines", page).firstElementChild;
    // After a double click, the second chunk no longer meets the others.
    if (place.before && chunk?.dataset.end === this.first.start) {
      const below = this.below;
      this.lines.prepend(chunk);
      this.showLinks();
      this.scroller.scrollTop += this.below - below;
    } else if (place.from && chunk?.dataset.start === this.last.end) {
      this.lines.append(chunk);
      this.showLinks();
    }
    if (link.hidden) this.scroller.focus({ preventScroll: true });
  }

  // ask adds to a refresh's address what the log needs next. A reader who is not following stays on their log.
  ask(query) {
    query.set("shown", this.last.log);
    query.set("follow", this.last.end);
    query.set("checksum", this.last.checksum);
    if (!this.follow.checked && this.last.log) query.set("log", this.last.log);
  }

  update(page) {
    const chunk = $("lines", page).firstElementChild, { log, start, end, checksum } = chunk.dataset;
    if ($("console", page).hidden || (log === this.last.log && end === this.last.end && checksum === this.last.checksum)) return;
    this.scroller.hidden = false;
    if (log === this.last.log && !this.follow.checked) this.last.more = "";
    else if (log === this.last.log && start === this.last.end) this.lines.append(chunk);
    else this.lines.replaceChildren(chunk);
    while (this.follow.checked && end - this.first.start > maxFollowed) this.lines.firstElementChild.remove();
    this.showLinks();
    if (this.follow.checked) this.scrollToEnd();
  }

  showLinks() {
    Object.assign($("earlier"), { hidden: this.first.start === "0", search: `log=${this.last.log}&before=${this.first.start}` });
    Object.assign($("later"), { hidden: !("more" in this.last), search: `log=${this.last.log}&from=${this.last.end}` });
  }
}

async function refresh(log) {
  const query = new URLSearchParams(location.search);
  log?.ask(query);
  const page = await load(`${location.pathname}?${query}`, { "Stowage-Refresh": "1" });
  if (!page) return;
  for (const region of document.querySelectorAll("[data-refresh]")) patch(region, $(region.id, page));
  log?.update(page);
  if (!("live" in page.body.dataset)) delete document.body.dataset.live;
}

// keepCurrent has one request under way at a time, and none while the tab is hidden. It slows down for a server that does.
async function keepCurrent(log) {
  const button = $("live");
  const show = (label, tone) => Object.assign(button, { textContent: label, className: `plain state ${tone}`, hidden: false });
  let paused = false;
  button.onclick = () => ((paused = !paused) ? show("Paused", "quiet") : show("Live", "good"));
  show("Live", "good");
  for (let wait = interval; "live" in document.body.dataset; ) {
    await new Promise((wake) => setTimeout(wake, Math.min(wait, maxInterval)));
    if (paused || document.hidden) continue;
    const began = performance.now();
    try {
      await refresh(log);
      wait = Math.max(interval, 2 * (performance.now() - began));
      if (!paused && button.textContent !== "Live") show("Live", "good");
    } catch (failure) {
      wait *= 2;
      if ([400, 401, 403, 404].includes(failure.status)) {
        button.onclick = () => location.reload();
        return void show("Out of date: reload", "bad");
      }
      if (failure.status !== 429) show("Reconnecting", "waiting");
    }
  }
  button.hidden = true;
  if (log) log.follow.parentElement.hidden = true;
}

addEventListener("keydown", (event) => {
  const search = document.querySelector('[aria-keyshortcuts="/"]');
  if (event.key === "/" && search && !event.ctrlKey && !event.metaKey && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});

const log = $("lines") && new Log();
if ("live" in document.body.dataset) keepCurrent(log);
