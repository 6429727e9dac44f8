//! Writes random C programs whose `request` is a tree of calls, with one planted cause of slow calls or with none.

use fastrand::Rng;

use crate::{Process, Row, Sandbox};

/// `WORK` counts turns and not time, so that waiting for a CPU does not shorten it.
const HEADER: &str = r#"#include <unistd.h>
#define FN __attribute__((noipa))
#define SLOW (id % 40 == 0)
#define WORK(us) for (unsigned long left = (us) * 500L, x = id; left; left--) { x = x * 31 ^ x >> 7; __asm__ volatile("" : "+r"(x)); }
"#;

/// Makes a thousand requests a second, and prints the mean time of each 200 that are not slow.
const MAIN: &str = r#"#include <stdio.h>
#include <time.h>
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
int main(void) {
    for (long id = 1, sum = 0, calls = 0;; id++) {
        long start = now();
        request(id);
        long took = now() - start;
        if (!SLOW) sum += took, calls++;
        if (calls == 200) printf("%ld\n", sum / calls), fflush(stdout), sum = calls = 0;
        if (took < 940000) usleep((940000 - took) / 1000);
    }
}
"#;

/// The work of a typical request. It takes about 500 µs on a fast CPU.
const TYPICAL_US: usize = 700;

pub struct CallTree {
    /// The functions from `request` down to the cause. Empty if there is none.
    pub cause: Vec<String>,
    /// What `--why` should find at the end of that path.
    pub finding: &'static str,
    /// The source of the program, and of its library.
    sources: [String; 2],
    functions: usize,
    work_us: usize,
}

impl CallTree {
    /// The cause lies `depth` calls below `request`.
    pub fn new(rng: &mut Rng, depth: usize, has_cause: bool) -> Self {
        let sources = [HEADER; 2].map(String::from);
        let mut tree =
            Self { cause: Vec::new(), finding: "", sources, functions: 0, work_us: TYPICAL_US / (2 * depth + 1) };
        tree.add_path(rng, "request".to_owned(), depth, (0, has_cause));
        tree.sources[0] += MAIN;
        tree
    }

    /// Writes a function that leads on for `depth` calls, in the source numbered `file`.
    fn add_path(&mut self, rng: &mut Rng, name: String, depth: usize, (file, has_cause): (usize, bool)) {
        self.cause.extend(has_cause.then(|| name.clone()));
        let (work_us, below) = (self.work_us, self.name());
        let mut statements: Vec<_> = (0..rng.usize(..3)).map(|_| self.add_leaf(file)).collect();
        let next = match if depth == 1 && has_cause { rng.u8(..3) } else { 3 } {
            0 => {
                self.sources[file] += &format!("FN void {below}(int id) {{ WORK(SLOW ? 3000 : {work_us}) }}\n");
                self.plant(&below, "own_code");
                self.call(rng, &below, file)
            }
            1 => {
                self.plant("usleep", "library");
                "if (SLOW) usleep(3000);".to_owned()
            }
            2 => {
                self.sources[file] += &format!("FN void {below}(int id) {{ WORK(100) }}\n");
                self.plant(&below, "more_often");
                format!("for (int turns = SLOW ? 31 : 1; turns--;) {}", self.call(rng, &below, file))
            }
            _ if depth == 1 => self.add_leaf(file),
            _ => {
                let below_file = file.max(usize::from(rng.u8(..4) == 0));
                self.add_path(rng, below.clone(), depth - 1, (below_file, has_cause));
                self.sources[file] += &format!("void {below}(int);\n");
                self.call(rng, &below, file)
            }
        };
        statements.insert(rng.usize(..=statements.len()), next);
        // The last call becomes a tail jump. One through a pointer would end the traced function's own timing.
        statements.extend((name == "request").then(|| "WORK(1)".to_owned()));
        self.sources[file] += &format!("FN void {name}(int id) {{ WORK({work_us}) {} }}\n", statements.join(" "));
    }

    fn plant(&mut self, name: &str, finding: &'static str) {
        self.cause.push(name.to_owned());
        self.finding = finding;
    }

    fn name(&mut self) -> String {
        self.functions += 1;
        format!("f{}", self.functions)
    }

    fn add_leaf(&mut self, file: usize) -> String {
        let name = self.name();
        self.sources[file] += &format!("FN void {name}(int id) {{ WORK({}) }}\n", self.work_us);
        format!("{name}(id);")
    }

    /// A statement that calls a function: directly, through a pointer, or from an inlined function.
    fn call(&mut self, rng: &mut Rng, name: &str, file: usize) -> String {
        let (definition, callee) = match rng.u8(..4) {
            0 => (format!("static void (*volatile to_{name})(int) = {name};\n"), format!("to_{name}")),
            1 => (format!("static inline void via_{name}(int id) {{ {name}(id); }}\n"), format!("via_{name}")),
            _ => (String::new(), name.to_owned()),
        };
        self.sources[file] += &definition;
        format!("{callee}(id);")
    }

    /// Builds `./tree` and its library, and starts it.
    pub fn start(&self, sandbox: &Sandbox) -> Process {
        sandbox.write("tree.c", &self.sources[0]);
        sandbox.write("library.c", &self.sources[1]);
        sandbox.output("gcc -O2 -g -shared -fPIC -o libtree.so library.c");
        sandbox.output("gcc -O2 -g -o tree tree.c ./libtree.so");
        let process = sandbox.start("./tree");
        process.wait_for_stdout("\n");
        process
    }

    /// Whether the report's row for `request` names the planted cause, and no other.
    pub fn is_explained_by(&self, request: &Row) -> bool {
        let named = request["why"]["cause"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
        let below = |row: Row, name: &String| row.rows("callees").into_iter().find(|it| it.text("name") == name);
        let leaf = self.cause.iter().skip(1).try_fold(request.clone(), below);
        named.eq(&self.cause) && (self.cause.is_empty() || leaf.is_some_and(|it| it.text("finding") == self.finding))
    }
}
