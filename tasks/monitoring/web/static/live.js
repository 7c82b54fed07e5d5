// Keeps each [data-live] element equal to what the server renders now.

const RUNNING_INTERVAL_MS = 1000;
const IDLE_INTERVAL_MS = 3000;

// The server's markup for each live element, without the state that the reader has changed.
const markupById = new Map(
  [...document.querySelectorAll("[data-live]")].map((element) => [element.id, element.innerHTML]),
);

function replaceContent(element, markup) {
  const openIds = [...element.querySelectorAll("details[open]")].map((details) => details.id);
  const scrollLeft = element.querySelector(".scroll")?.scrollLeft;
  const listFocusable = () => [...element.querySelectorAll("a, summary")];
  const focusIndex = listFocusable().indexOf(document.activeElement);
  element.innerHTML = markup;
  markupById.set(element.id, markup);
  for (const id of openIds) document.getElementById(id)?.setAttribute("open", "");
  element.querySelector(".scroll")?.scrollTo(scrollLeft, 0);
  listFocusable()[focusIndex]?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const latest = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = latest.title;
  const selection = getSelection();
  for (const { id, innerHTML } of latest.querySelectorAll("[data-live]")) {
    const element = document.getElementById(id);
    const isSelected = !selection.isCollapsed && selection.containsNode(element, true);
    if (innerHTML !== markupById.get(id) && !isSelected) replaceContent(element, innerHTML);
  }
}

async function poll() {
  while (markupById.size) {
    const isRunning = document.querySelector('[data-status="running"]');
    await new Promise((wake) => setTimeout(wake, isRunning ? RUNNING_INTERVAL_MS : IDLE_INTERVAL_MS));
    if (document.hidden) continue;
    document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  }
}

function openLinkedTask() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

document.getElementById("copy")?.addEventListener("click", async ({ target }) => {
  await navigator.clipboard.writeText(document.getElementById("command").textContent);
  target.textContent = "Copied";
});
addEventListener("hashchange", openLinkedTask);
openLinkedTask();
poll();
