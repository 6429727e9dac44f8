//! Each form of pattern, over the names of each language.

use funclat_tests::{Compiler, Sandbox};

const STRING: &str = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";

/// Each line holds the arguments after `-x FILE`, and the names that they must select.
#[track_caller]
pub fn assert_selects(sandbox: &Sandbox, file: &str, cases: &[(&str, &[&str])]) {
    let wrong = cases.iter().filter_map(|&(args, expected)| {
        let listed = sandbox.list(&format!("-x {file} {args}"));
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        (listed.names() != expected).then(|| format!("{args} selects {:?}, not {expected:?}", listed.names()))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_cpp_name_is_whole_trailing_segments() {
    let by_string = &*format!("store::Table::Get({STRING} const&, bool) const");
    let table_get = ["store::Table::Get(int)", by_string];
    let cache_get = ["store::Cache<int>::Get(int)", "store::Cache<double>::Get(double)"];
    let cases: &[(&str, &[&str])] = &[
        ("Get", &[table_get, cache_get].concat()),
        ("Table::Get", &table_get),
        ("store::Table::Get", &table_get),
        ("' Table :: Get '", &table_get),
        ("Cache::Get", &cache_get),
        ("'Cache<int>::Get'", &cache_get[..1]),
        ("largest", &["store::largest<int>(int, int)", "store::largest<long>(long, long)"]),
        ("'largest<long>'", &["store::largest<long>(long, long)"]),
        ("label", &["store::Table::label[abi:cxx11]() const"]),
        ("hidden", &["(anonymous namespace)::hidden(int)"]),
        ("::parse", &["parse(double)"]),
        ("Table::Table", &["store::Table::Table()"]),
        ("'~Table'", &["store::Table::~Table()"]),
        ("_ZN5store5Table3GetEi", &table_get[..1]),
        ("GetImpl MultiGet GetImpl", &["store::Table::GetImpl(int)", "store::Table::MultiGet(int)"]),
        ("Get --exclude 'Cache::*'", &table_get),
        ("./store:Table::Get", &table_get),
    ];
    assert_selects(&Sandbox::with("names/store.cpp"), "store", cases);
}

#[test]
fn parameters_choose_one_overload_however_they_are_typed() {
    let by_string = &[&*format!("store::Table::Get({STRING} const&, bool) const")];
    let by_text = &["store::parse(int, char const*)"];
    let cases: &[(&str, &[&str])] = &[
        ("'parse(int, char const*)'", by_text),
        ("'parse( int,char const * )'", by_text),
        ("'parse(int, const char *)'", by_text),
        ("'parse(unsigned  long)'", &["store::parse(unsigned long)"]),
        ("'parse(size_t)'", &["store::parse(unsigned long)"]),
        ("'operator<(const Table &)'", &["store::Table::operator<(store::Table const&) const"]),
        ("'parse(void (*)(int))'", &["store::parse(void (*)(int))"]),
        ("'Get(const std::string&, bool)'", by_string),
        ("'Get(std::string const&, bool) const'", by_string),
        ("'size()'", &["store::Table::size()"]),
        ("'size(void) const'", &["store::Table::size() const"]),
        ("'int store::largest<int>(int, int)'", &["store::largest<int>(int, int)"]),
    ];
    assert_selects(&Sandbox::with("names/store.cpp"), "store", cases);
}

#[test]
fn globs_and_regular_expressions_widen_a_name_but_an_operator_is_literal() {
    let cases: &[(&str, &[&str])] = &[
        ("'Cache::*'", &["store::Cache<int>::Get(int)", "store::Cache<double>::Get(double)"]),
        ("'Get?*'", &["store::Table::GetImpl(int)"]),
        ("'*iGe*'", &["store::Table::MultiGet(int)"]),
        ("'operator*'", &["store::Table::operator*() const"]),
        ("'operator*='", &["store::Table::operator*=(int)"]),
        ("'Table::operator()'", &["store::Table::operator()(int)"]),
        ("'operator []'", &["store::Table::operator[](int)"]),
        ("'operator<'", &["store::Table::operator<(store::Table const&) const"]),
        ("'operator bool'", &["store::Table::operator bool() const"]),
        ("'_ZN5store5Table7*'", &["store::Table::GetImpl(int)"]),
        (
            "-r 'Table::(Multi)?Get(Impl)?\\(int'",
            &["store::Table::Get(int)", "store::Table::GetImpl(int)", "store::Table::MultiGet(int)"],
        ),
        ("-r 'Impl$' '(?i:multiget)'", &["store::Table::GetImpl(int)", "store::Table::MultiGet(int)"]),
        ("-r '^_ZN5store7largestIi'", &["store::largest<int>(int, int)"]),
    ];
    assert_selects(&Sandbox::with("names/store.cpp"), "store", cases);
}

#[test]
fn a_name_that_is_printed_selects_its_function() {
    let sandbox = Sandbox::with("names/store.cpp");
    for function in sandbox.list("-x store '*'").functions {
        for spelling in ["name", "symbol"].map(|key| function.text(key)) {
            let listed = sandbox.list(&format!("-x store {}", shlex::try_quote(spelling).unwrap()));
            assert_eq!(listed.names(), [function.text("name")], "for {spelling}");
        }
    }
}

#[test]
fn std_string_is_the_string_of_either_abi() {
    let listed = Sandbox::default().list("'stdc++:std::string::append(const char*, size_t)'");
    let append = |class| format!("{class}::append(char const*, unsigned long)");
    assert_eq!(listed.names(), [append(STRING), append("std::string")]);
}

#[test]
fn rust_names_match_in_both_manglings() {
    let legacy = ["engine::Peer<T>::handle_pending_applies"; 2];
    let with_debug_info = [
        "engine::Peer<T>::handle_pending_applies::<u64>",
        "engine::Peer<T>::handle_pending_applies::<alloc::string::String>",
    ];
    let v0 = [
        "<engine::Peer<u64>>::handle_pending_applies",
        "<engine::Peer<alloc::string::String>>::handle_pending_applies",
    ];
    for (flags, instances) in [("", legacy), ("-g", with_debug_info), ("-Csymbol-mangling-version=v0", v0)] {
        let sandbox = Sandbox::default();
        sandbox.build("names/engine.rs", Compiler::Gcc, flags);
        let next = &["<engine::Countdown as core::iter::traits::iterator::Iterator>::next"];
        let cases: &[(&str, &[&str])] = &[
            ("handle_pending_applies", &instances),
            ("Peer::handle_pending_applies", &instances),
            ("engine::Peer::handle_pending_applies", &instances),
            ("'Peer::*applies'", &instances),
            ("-r 'pending_applies$'", &instances),
            ("Countdown::next", next),
            ("'<Countdown as Iterator>::next'", next),
            ("größe", &["engine::größe"]),
            ("engine_tick", &["engine_tick"]),
        ];
        assert_selects(&sandbox, "lib.so", cases);
        for function in sandbox.list("-x lib.so handle_pending_applies").functions {
            let listed = sandbox.list(&format!("-x lib.so '{}'", function.text("symbol")));
            assert_eq!(listed.functions.len(), 1, "for {}", function.brief());
            if !flags.is_empty() {
                let listed = sandbox.list(&format!("-x lib.so '{}'", function.text("name")));
                assert_eq!(listed.functions.len(), 1, "for {}", function.brief());
                assert_eq!(listed.functions[0]["symbol"], function["symbol"]);
            }
        }
    }
}

#[test]
fn go_names_match_with_or_without_a_symbol_table() {
    let sandbox = Sandbox::with("names/server.go");
    sandbox.output("strip -o stripped server");
    let methods = ["main.(*Server).Serve", "main.Config.Serve"];
    let cases: &[(&str, &[&str])] = &[
        ("Serve", &methods),
        ("Server.Serve", &methods[..1]),
        ("'(*Server).Serve'", &methods[..1]),
        ("'main.(*Server).Serve'", &methods[..1]),
        ("main.Config.Serve", &methods[1..]),
        ("'Server.*'", &["main.(*Server).Serve", "main.(*Server).ServeAll", "main.(*Server).ServeAll.func1"]),
        ("ServeAll.func1", &["main.(*Server).ServeAll.func1"]),
        ("-r '^main\\..*Serve$'", &methods),
    ];
    for file in ["server", "stripped"] {
        assert_selects(&sandbox, file, cases);
        assert_eq!(sandbox.list(&format!("-x {file} main.Largest")).functions.len(), 2);
    }
}

#[test]
fn the_glob_in_the_note_on_other_functions_selects_as_many_as_it_says() {
    let sandbox = Sandbox::with("names/store.cpp");
    sandbox.run("funclat list -x store Table::Get").assert_says(&["1 other function contains", "'*Table::Get*'"]);
    assert_eq!(sandbox.list("-x store '*Table::Get*'").functions.len(), 2 + 1);
    sandbox.run("funclat list ./store:apply_pending").assert_says(&["1 other", "'./store:*apply_pending*'"]);
    assert_eq!(sandbox.list("'./store:*apply_pending*'").functions.len(), 1 + 1);
    assert_eq!(sandbox.run("funclat list -x store MultiGet").assert_status(0).stderr, "");
}
