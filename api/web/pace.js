// Waiting, and keeping requests few. Whatever waits with a signal throws once that is aborted.

// "stirred": this page changed a job, or saw one end. "changed": the queue may have moved.
// "reached", "lost" and "refused" tell how the last request fared.
export const news = new EventTarget();

export function announce(type) {
  news.dispatchEvent(new Event(type));
}

// `arm` is given a function to call when the wait is over, and returns one that disarms it.
function waitFor(signal, arm) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const disarm = arm(end);
    signal.addEventListener("abort", end);
    function end() {
      disarm();
      signal.removeEventListener("abort", end);
      if (signal.aborted) reject(signal.reason);
      else resolve();
    }
  });
}

function listen(target, type, listener) {
  target.addEventListener(type, listener);
  return () => target.removeEventListener(type, listener);
}

export async function whileHidden(signal) {
  while (document.hidden) await waitFor(signal, end => listen(document, "visibilitychange", end));
}

export function nextNews(type, signal) {
  return waitFor(signal, end => listen(news, type, end));
}

export function pause(ms, signal) {
  return waitFor(signal, end => {
    const timer = setTimeout(end, ms);
    return () => clearTimeout(timer);
  });
}

// Makes a function that runs `work` one call at a time. Of calls that arrive meanwhile, only the last runs.
export function newestOnly(work) {
  let waiting = null;
  let running = null;
  async function drain() {
    try {
      while (waiting) {
        const values = waiting;
        waiting = null;
        await work(...values);
      }
    } finally {
      running = null;
    }
  }
  return (...values) => {
    waiting = values;
    running = running || Promise.resolve().then(drain);
    return running;
  };
}

// Makes a function that runs the tasks given to it in order, at most `width` at a time.
export function throttle(width) {
  const queue = [];
  let free = width;
  return async task => {
    if (free) free--;
    else await new Promise(resolve => queue.push(resolve));
    try {
      return await task();
    } finally {
      if (queue.length) queue.shift()();
      else free++;
    }
  };
}
