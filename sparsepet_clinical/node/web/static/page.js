// Keeps the elements marked data-live current, and says so when the node stops answering.
const REFRESH_MS = 2000;
// What the node last sent. A browser's extensions change the elements themselves, which must not count as news.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

async function refresh() {
  try {
    const response = await fetch(location.href, {
      headers: { "X-Refresh": "1" },
      signal: AbortSignal.timeout(10 * REFRESH_MS),
    });
    if (response.redirected) return location.assign(response.url);
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const old of document.querySelectorAll("[data-live]")) {
      const next = fresh.getElementById(old.id);
      const selecting = !getSelection().isCollapsed && getSelection().containsNode(old, true);
      if (selecting || next.outerHTML === sent.get(old.id)) continue;
      sent.set(old.id, next.outerHTML);
      old.replaceWith(next);
    }
    document.body.classList.remove("stale");
  } catch {
    document.body.classList.add("stale");
  }
  setTimeout(refresh, REFRESH_MS);
}

if (sent.size) setTimeout(refresh, REFRESH_MS);
