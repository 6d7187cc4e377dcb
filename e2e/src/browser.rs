//! A real Chromium, driven by its DevTools protocol over a pipe. It ends when the pipe closes.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use serde_json::{Value, json};

use crate::programs::chromium;
use crate::{PATIENCE, Site, eventually, eventually_eq};

/// Chromium reads descriptor 3 and writes 4.
const WITH_PIPE: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --remote-debugging-pipe \
                     --no-first-run --no-proxy-server --disable-background-networking --disable-component-update \
                     --window-size=1280,900";
const CLICK: &str = "({element}) => {
    element.scrollIntoView({block: 'center'});
    const {x, y, width, height} = element.getClientRects()[0];
    if (element.disabled || !element.contains(document.elementFromPoint(x + width / 2, y + height / 2))) return false;
    element.focus();
    element.click();
    return true;
}";

/// One tab. Elements are named by CSS selectors, and are waited for.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Value,
    sent: u64,
    faults: Vec<String>,
}

impl Browser {
    /// Starts one that resolves no name but `alias`, if there is one, which is `NAME IP`.
    pub fn start(site: &Site, alias: Option<&str>) -> Self {
        let alias = alias.map(|alias| format!("MAP {alias}, ")).unwrap_or_default();
        let mut process = Command::new("sh")
            .args(["-c", WITH_PIPE])
            .arg(chromium())
            .args(FLAGS.split(' '))
            .arg(format!("--host-resolver-rules={alias}MAP * ~NOTFOUND, EXCLUDE 127.*"))
            .arg(format!("--user-data-dir={}", site.path("chromium").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(site.path("chromium.log")).expect("the site is writable"))
            .spawn()
            .expect("sh starts");
        let pipe = BufReader::new(process.stdout.take().expect("it is piped"));
        let (sender, messages) = sync_channel(1024);
        let mut parsed = pipe.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
        thread::spawn(move || parsed.try_for_each(|message| sender.send(message)));

        let mut browser = Self { process, messages, session: Value::Null, sent: 0, faults: Vec::new() };
        let tab = browser.command("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attach = json!({"targetId": tab, "flatten": true});
        browser.session = browser.command("Target.attachToTarget", attach)["sessionId"].take();
        browser.command("Runtime.enable", json!({}));
        browser.command("Log.enable", json!({}));
        browser
    }

    /// Sends a command of the protocol, and gives its result, which is null if it failed.
    #[track_caller]
    pub fn command(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut command = json!({"id": self.sent, "method": method});
        command["params"] = params;
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        let pipe = self.process.stdin.as_mut().expect("it is piped");
        pipe.write_all(format!("{command}\0").as_bytes()).expect("Chromium is running");
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("Chromium answers");
            if message["id"] == self.sent {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.faults.push(message["params"].to_string());
            }
        }
    }

    /// The uncaught exceptions so far, and whatever a content security policy has blocked.
    pub fn faults(&mut self) -> &[String] {
        self.evaluate("null");
        &self.faults
    }

    /// Goes to an address.
    pub fn open(&mut self, url: &str) {
        self.command("Page.navigate", json!({"url": url}));
        eventually_eq(url, || self.evaluate("document.readyState"), "complete");
    }

    /// The value of a script, or of its promise. It is null if the script fails.
    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.command("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// The text or value of each visible element, with single spaces between its words.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.evaluate(&format!("{}.map((it) => it.text)", visible(selector)));
        serde_json::from_value(texts).unwrap_or_default()
    }

    /// Waits until [`Self::texts`] are these.
    #[track_caller]
    pub fn shows(&mut self, selector: &str, expected: &[&str]) {
        eventually_eq(selector, || self.texts(selector), expected);
    }

    /// Waits until the page has this phrase.
    #[track_caller]
    pub fn says(&mut self, phrase: &str) {
        let lacking = || Some(self.texts("body").concat()).filter(|text| !text.contains(phrase));
        eventually_eq(&format!("a page without {phrase:?}"), lacking, None);
    }

    /// Clicks the link or button that has this text, once it is enabled and nothing covers it.
    ///
    /// One script finds and clicks it, since a live page may move it at any moment in between.
    #[track_caller]
    pub fn click(&mut self, text: &str) {
        let script = format!("({CLICK})({}.findLast((it) => it.text === {}))", visible("a, button"), json!(text));
        eventually(text, || self.evaluate(&script) == true);
    }

    /// Types over what a field holds.
    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        let select = format!("(({{element}}) => (element.focus(), element.select(), true))({}[0])", visible(selector));
        eventually(selector, || self.evaluate(&select) == true);
        self.command("Input.insertText", json!({"text": text}));
    }

    /// Presses a key: a character, `Enter` or `ArrowDown`.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "ArrowDown" => (40, ""),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.command("Input.dispatchKeyEvent", event);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the pipe first. Chromium then ends its helpers, which would outlive a kill.
        let _ = self.process.wait();
    }
}

/// A script for a list of `{element, text}`.
fn visible(selector: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].filter((element) => element.checkVisibility()).map((element) => \
         ({{element, text: (element.value || (element.innerText ?? element.textContent)).replace(/\\s+/g, ' ').trim()}}))",
        json!(selector)
    )
}
