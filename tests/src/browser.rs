//! Headless Chromium, driven through its DevTools protocol on a pipe.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::{Process, Sandbox, wait_until};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir=chromium --window-size=1280,1400 --remote-debugging-pipe";

pub struct Browser {
    process: Process,
    session: Option<String>,
    commands: Cell<u64>,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        // SAFETY: `geteuid` takes no pointers.
        let as_root = if unsafe { libc::geteuid() } == 0 { "--no-sandbox" } else { "" };
        let process = sandbox.start(&format!("sh -c 'TMPDIR=$PWD exec chromium {FLAGS} {as_root} 3<&0 4>&1 >&2'"));
        let mut browser = Self { process, session: None, commands: Cell::new(0) };
        let tab = browser.command("Target.createTarget", json!({"url": "about:blank"}));
        let session = browser.command("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = session["sessionId"].as_str().map(String::from);
        for domain in ["Runtime", "Network", "Log"] {
            browser.command(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("Page.navigate", json!({"url": url}));
        self.wait_for(&format!("location.href == {} && document.readyState == 'complete'", json!(url)));
    }

    #[track_caller]
    pub fn evaluate(&self, script: &str) -> Value {
        let answer = self.command("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "`{script}` failed: {answer}");
        answer["result"]["value"].clone()
    }

    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        let holds = wait_until(|| self.evaluate(condition) == true);
        assert!(holds, "waited in vain for `{condition}` in {}", self.evaluate("document.body.innerText"));
    }

    /// The text of each element that a CSS selector matches.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&script)).expect("an array of strings")
    }

    /// The text of all the elements that a CSS selector matches, joined.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        self.texts(selector).concat()
    }

    /// The centre of the first element that matches a CSS selector and whose text starts with `text`.
    #[track_caller]
    pub fn locate(&self, selector: &str, text: &str) -> [f64; 2] {
        let (selector, text) = (json!(selector), json!(text));
        let script = format!(
            "{{ const box = [...document.querySelectorAll({selector})].find(it => it.textContent.startsWith({text}))
                .getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        );
        serde_json::from_value(self.evaluate(&script)).expect("two numbers")
    }

    /// Drags with real mouse events, as a person would.
    pub fn drag(&self, from: [f64; 2], to: [f64; 2]) {
        for (kind, [x, y]) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let buttons = u8::from(kind != "mouseReleased");
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "buttons": buttons, "clickCount": 1});
            self.command("Input.dispatchMouseEvent", event);
        }
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        let place = self.locate(selector, text);
        self.drag(place, place);
    }

    /// Presses keys, given by their names in the DOM with spaces between: `Tab Shift+End Enter`.
    pub fn press(&self, keys: &str) {
        for key in keys.split(' ') {
            let (modifiers, key) = key.strip_prefix("Shift+").map_or((0, key), |key| (8, key));
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                "Escape" => (27, ""),
                _ => (0, ""),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "modifiers": modifiers, "windowsVirtualKeyCode": code, "text": text});
                self.command("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// Presses Tab until the element that has the focus matches a CSS selector.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let has_arrived = |_| {
            self.press("Tab");
            self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true
        };
        assert!((0..40).any(has_arrived), "Tab never reaches {selector}");
    }

    pub fn type_text(&self, text: &str) {
        self.command("Input.insertText", json!({"text": text}));
    }

    #[track_caller]
    pub fn reload(&self) {
        self.evaluate("window.isOld = true");
        self.command("Page.reload", json!({}));
        self.wait_for("!window.isOld && document.readyState == 'complete'");
    }

    pub fn set_width(&self, pixels: u32) {
        let metrics = json!({"width": pixels, "height": 1400, "deviceScaleFactor": 1, "mobile": false});
        self.command("Emulation.setDeviceMetricsOverride", metrics);
        self.wait_for(&format!("innerWidth == {pixels}"));
    }

    /// Makes the page's new requests fail, or succeed again.
    pub fn block_requests(&self, is_blocked: bool) {
        self.command("Network.setBlockedURLs", json!({"urls": Vec::from_iter(is_blocked.then_some("*"))}));
    }

    /// Asserts that no script failed and the browser logged no error. Returns every URL that the page requested.
    #[track_caller]
    pub fn assert_no_errors(&self) -> Vec<String> {
        let events = self.messages();
        let is_error =
            |it: &&Value| it["method"] == "Runtime.exceptionThrown" || it["params"]["entry"]["level"] == "error";
        assert_eq!(events.iter().find(is_error), None);
        let requests = events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        requests.filter_map(|event| Some(event["params"]["request"]["url"].as_str()?.into())).collect()
    }

    #[track_caller]
    fn command(&self, method: &str, params: Value) -> Value {
        let id = self.commands.replace(self.commands.get() + 1) + 1;
        let mut command = json!({"id": id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.as_str().into();
        }
        self.process.send(&format!("{command}\0"));
        let start = format!("{{\"id\":{id},");
        self.process.wait_for(method, |it| it.stdout().split_once(&start).is_some_and(|(_, rest)| rest.contains('\0')));
        let output = self.process.stdout();
        let answer = output.rsplit('\0').find(|message| message.starts_with(&start)).expect("it was just seen");
        let answer: Value = serde_json::from_str(answer).expect("the answer is JSON");
        assert!(answer["error"].is_null(), "{command} failed: {answer}");
        answer["result"].clone()
    }

    fn messages(&self) -> Vec<Value> {
        self.process.stdout().split('\0').filter_map(|message| serde_json::from_str(message).ok()).collect()
    }
}
