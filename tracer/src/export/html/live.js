// @ts-check
// Follows a running trace: asks the server for new figures, and for the final ones.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 30000;

const sleep = (/** @type {number} */ ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** `null` if there is no data. @param {string} path @param {AbortSignal} [signal] @returns {Promise<PageData | null>} */
async function request(path, signal) {
  try {
    const response = await fetch(path, { cache: "no-store", signal });
    return response.status === 200 ? await response.json() : null;
  } catch {
    return null;
  }
}

/**
 * Calls `receive` with each answer, or with `null` for a request that failed, until the trace has ended.
 * @param {() => boolean} isWanted Whether the page would show new figures now. @param {(trace: PageData | null) => void} receive
 */
function followTrace(isWanted, receive) {
  let hasEnded = false;
  const deliver = (/** @type {PageData | null} */ trace) => {
    if (hasEnded) return;
    hasEnded = trace?.live === false;
    receive(trace);
  };
  const poll = async () => {
    while ((await sleep(REFRESH_MS), !hasEnded)) {
      if (isWanted()) deliver(await request("page.json", AbortSignal.timeout(TIMEOUT_MS)));
    }
  };
  // funclat exits when the trace ends, which is between two polls. So the server holds this request until then.
  const awaitEnd = async () => {
    while (!hasEnded) {
      const pause = sleep(REFRESH_MS);
      const trace = await request("page.json?final");
      if (trace) deliver(trace);
      else await pause;
    }
  };
  poll();
  awaitEnd();
}
