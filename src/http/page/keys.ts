/** `/` goes to the filter, and `j` and `k` to the next and the last row or file. */
export function listenForKeys(): void {
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement;
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const target = targetOf(event.key);
    if (!target) return;
    event.preventDefault();
    target.focus();
  });
}

function targetOf(key: string): HTMLElement | null | undefined {
  if (key === "/") return document.querySelector<HTMLElement>("input[type=search]");
  if (key !== "j" && key !== "k") return undefined;
  const stops = [...document.querySelectorAll<HTMLElement>("[data-stop]")].filter((stop) => stop.checkVisibility());
  const from = document.activeElement ?? document.body;
  const lies = (position: number) => (stop: HTMLElement) => from.compareDocumentPosition(stop) & position;
  return key === "j"
    ? stops.find(lies(Node.DOCUMENT_POSITION_FOLLOWING))
    : stops.findLast(lies(Node.DOCUMENT_POSITION_PRECEDING));
}
