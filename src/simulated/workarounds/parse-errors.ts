/** Whether just-bash's parser failed only because the script ends too soon. Its errors have no code. */
export function endsTooSoon(error: unknown): boolean {
  const { token, message } = error as Error & { token?: { type: string } };
  return (token?.type === "EOF" && !message.includes("redirection")) || message.includes("unexpected EOF");
}
