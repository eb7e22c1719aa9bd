// Keeps the elements marked data-live current, and says so when the node stops answering.
const REFRESH_MS = 2000;

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10 * REFRESH_MS) });
    if (response.redirected) return location.assign(response.url);
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const old of document.querySelectorAll("[data-live]")) {
      const next = fresh.getElementById(old.id);
      const selecting = !getSelection().isCollapsed && getSelection().containsNode(old, true);
      if (next && !selecting && !next.isEqualNode(old)) old.replaceWith(next);
    }
    document.body.classList.remove("stale");
  } catch {
    document.body.classList.add("stale");
  }
  setTimeout(refresh, REFRESH_MS);
}

if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
