//! The text of the help popup.

pub const KEYS: &[(&str, &[(&str, &str)])] = &[
    (
        "Find out why calls are slow",
        &[
            ("t", "select the slow tail: p99 and slower"),
            ("c", "compare the selected calls with typical ones"),
            ("[ ] { }", "move the low and the high end of the latency range"),
            ("r", "type a latency range, such as 2ms.. or p90..p99"),
            (", . < >", "move the start and the end of the time range"),
            ("drag", "select latencies in the histogram, or time in the heat map"),
            ("Esc", "undo the last of these that is in force"),
        ],
    ),
    (
        "Move",
        &[
            ("Tab", "go to the next pane; Shift-Tab to the one before"),
            ("arrows", "move in the pane; also h j k l, PgUp, PgDn, Home and End"),
            ("1 to 8", "flame, top, slowest, running, callees, groups, counters, lines"),
            ("m", "switch between the histogram and the heat map"),
            ("f", "give the pane the full screen"),
        ],
    ),
    (
        "Stacks",
        &[
            ("Enter", "zoom in to the box, or out of it"),
            ("/ n", "search for a frame; go to the next match"),
            ("+", "trace the function under the cursor; Backspace comes back"),
            ("C", "show the source lines of the function under the cursor"),
            ("w", "show wall, CPU or off-CPU time"),
            ("u K", "show the function's callers; show kernel frames"),
            ("s", "rank the top list by self or by total time"),
            ("colours", "orange runs, blue waits; comparing, red is extra time"),
        ],
    ),
    (
        "Values",
        &[
            ("x", "show values with each listed call, as --show does"),
            ("b", "group the calls by a value, as --by does"),
            ("W", "count only some calls, as --where does"),
            ("Tab", "in their prompts, complete a parameter's name"),
            ("Enter", "in the groups or the slowest, see only that group; Esc undoes it"),
        ],
    ),
    (
        "Functions",
        &[
            ("s S", "sort by the next column; reverse the order"),
            ("/", "filter by name"),
            ("g", "fold instances and overloads into one row"),
            ("i", "show the full name, the probe plan and what was not timed; or a slow call's timeline"),
            ("a d", "trace another pattern; stop tracing this function"),
            ("~ ✕", "mark a function near the probe floor, and a dropped one"),
        ],
    ),
    (
        "The trace",
        &[
            ("o", "switch off-CPU tracing on or off"),
            ("v", "show the total, or the last 5, 15 or 60 seconds"),
            ("p", "pause the screen, while the trace goes on; also Space"),
            ("R", "reset the figures on the screen"),
            ("e", "export what is selected to a file"),
            ("O", "show the command's output and funclat's messages"),
            ("q", "quit, and print the report"),
        ],
    ),
];

pub const PROFILE_KEYS: &[(&str, &[(&str, &str)])] = &[
    (
        "Find the function",
        &[
            ("1 to 5", "flame graph, top list, call graph, source lines, threads"),
            ("arrows", "move; also h j k l, PgUp, PgDn, Home and End"),
            ("Enter", "show the function's callers and callees; in the flame graph, zoom"),
            ("+", "time each call of the function under the cursor; Backspace comes back"),
            ("a", "time the functions of a pattern"),
            ("C", "show the source lines of the function under the cursor"),
            ("s", "rank the top list by self or by total"),
            ("/ n", "search for a function; go to the next match in the flame graph"),
            ("K", "show kernel frames in the flame graph"),
            ("Esc", "undo the search or the zoom"),
        ],
    ),
    (
        "The profile",
        &[
            ("w", "show the next of the profiles that are recorded"),
            ("v", "show the total, or the last 5, 15 or 60 seconds"),
            ("p", "pause the screen, while the profile goes on; also Space"),
            ("R", "reset the figures on the screen"),
            ("e", "export what is shown to a file"),
            ("i O", "show what was lost; the command's output and funclat's messages"),
            ("q", "quit, and print the report"),
        ],
    ),
];
