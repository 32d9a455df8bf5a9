// Calls to the daemon. URLs are relative, for a proxy's path prefix, and the token travels only in a header.
import {announce, pause, whileHidden} from "./pace.js";

const TOKEN_KEY = `gpusolve token ${location.pathname}`;
const RETRY_FIRST_MS = 250;
const RETRY_MOST_MS = 8000;
const PASSING_STATUSES = [429, 502, 503, 504];

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: text => sessionStorage.setItem(TOKEN_KEY, text),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

// The status is 0 if no answer came.
class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

function urlOf(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return `v1/${path}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

// One attempt. `read` turns the response into what is returned.
export async function send(path, {query = {}, read = response => response.json(), ...options} = {}) {
  const headers = token.get() ? {Authorization: `Bearer ${token.get()}`} : {};
  try {
    const response = await fetch(urlOf(path, query), {...options, headers, cache: "no-store"});
    if (response.ok) return await read(response);
    if (response.status === 401) announce("refused");
    const problem = await response.json().catch(() => ({}));
    throw new Problem(response.status, problem.detail || `the server answered ${response.status}`);
  } catch (error) {
    throw error instanceof TypeError ? new Problem(0, "the daemon does not answer") : error;
  }
}

// For what is safe to repeat: it waits while the tab is hidden, and outlasts a restart of the daemon.
export async function ask(path, signal, options = {}) {
  for (let delay = RETRY_FIRST_MS; ; delay = Math.min(2 * delay, RETRY_MOST_MS)) {
    await whileHidden(signal);
    try {
      const answer = await send(path, {...options, signal});
      announce("reached");
      return answer;
    } catch (error) {
      if (error.status !== 0 && !PASSING_STATUSES.includes(error.status)) throw error;
      announce("lost");
    }
    await pause(delay, signal);
  }
}
