// @ts-check
// The data in the page. Times are nanoseconds; a heap profile's weights are bytes.

/**
 * @typedef {(number | null)[]} Figures Calls, p50, p90, p99, p99.9, the maximum and the total.
 * @typedef {{depth: number, label: string, figures: string[], found: string[]}} TreeRow
 * @typedef {{from: number, headings: string[], rows: TreeRow[]}} CalleeTree
 * @typedef {[low: number, high: number, calls: number, sum: number, split: number[]]} Bin
 * @typedef {[leaves: number, state: string, bin: number | null, count: number, weight: number, callers: number, waker: number | null]} Sample
 * @typedef {[state: string, stack: string, share: number, slow: number, typical: number]} Cause
 * @typedef {{calls: number, samples: number, from?: number, rows: Cause[]}} Causes `from` is the lowest latency of slow calls.
 * @typedef {{latency: number, runqueue: number, blocked: number, began: string, thread: string, values: string}} Call
 * @typedef {{figures: string[], place: string, text: string, share: number}} Line
 * @typedef {{title: string, headings: string[], rows: Line[], notes: string[]}} Listing A function's source lines.
 * @typedef {[place: string, times: number | null, sum: number, typical: number, slow: number]} Await
 * @typedef {{rows: Await[], more: number, isInRange: boolean, longPolls: string | null}} Awaits The first row is the polls.
 * @typedef {[low: number, high: number]} Span Latencies, both ends included.
 * @typedef {[first: number, last: number]} Bars Bars of the histogram, both ends included.
 *
 * @typedef {object} FunctionDetail
 * @property {Bin[]} bins
 * @property {[bin: number, calls: number][][]} heat For each of the page's `columns`, the bins that have calls.
 * @property {Sample[]} samples
 * @property {Group[]} groups Those with the most time, of `groupCount` in all.
 * @property {number} groupCount
 * @property {[name: string, calls: number, sum: number][]} callees
 * @property {CalleeTree | null} why What `--why` has found.
 * @property {Awaits | null} awaits Those of an async function.
 * @property {Causes | null} causes Those of the slow calls.
 * @property {{headings: string[], rows: string[][], note: string | null} | null} counters
 * @property {Listing[]} lines
 * @property {Call[]} slowest
 * @property {[age: number, thread: string, values: string, blockedIn: string | null][]} running
 *
 * @typedef {object} Group
 * @property {string} key
 * @property {Figures} figures
 * @property {[bin: number, calls: number, sum: number][]} bins Its calls in the bins of its function.
 * @property {string[]} notes
 * @property {FunctionDetail | null} detail
 *
 * @typedef {object} Profile
 * @property {string} title
 * @property {boolean} isBytes
 * @property {Listing[]} lines
 * @property {Sample[]} samples
 * @property {{phrase: string, samples: Sample[]} | null} idle The waits of idle threads, which are not in `samples`.
 *
 * @typedef {object} PageFunction
 * @property {number} id
 * @property {string} name
 * @property {string} fullName
 * @property {string} object
 * @property {string} kind
 * @property {string | null} instances Which of its inlined instances the row lacks.
 * @property {number} filtered
 * @property {Figures} figures
 * @property {number | null} rate
 * @property {Record<string, number>} untimed
 * @property {string | null} cancelled At which awaits its calls were cancelled.
 * @property {number} truncated
 * @property {number} floor
 * @property {boolean} nearFloor
 * @property {FunctionDetail | null} detail
 *
 * @typedef {object} PageData
 * @property {boolean} live
 * @property {string} title
 * @property {string} subtitle
 * @property {string} verdict
 * @property {string[]} warnings
 * @property {number} start
 * @property {number} end
 * @property {string[]} clock The time of day at the start, the middle and the end.
 * @property {[start: number, end: number, clock: string][]} columns Those of every heat map.
 * @property {boolean} offCpu
 * @property {string | null} by
 * @property {boolean} showsValues
 * @property {string} noun What the rows are: functions or spans.
 * @property {string} weight
 * @property {Profile | null} profile
 * @property {PageFunction[]} functions The functions with the most time come first.
 * @property {number} neverCalled
 * @property {[name: string, isKernel: boolean][]} frames
 * @property {[name: string, short: string][]} shortNames For waits whose box is narrow.
 * @property {number[][]} chains The call tree. Node 0 is the root, and the others are numbered in the order given here.
 *   A chain is a parent node, and then the frames of a line of its descendants.
 * @property {[withoutKernel: number, withKernel: number][]} leaves The nodes at which a stack ends.
 * @property {Record<string, string>} states The phrase for each state of a sample.
 * @property {string[]} wakers For samples of waits, who ended them, or at which await they were.
 * @property {number[]} suspensions Which of `wakers` are awaits.
 * @property {string} text
 */
