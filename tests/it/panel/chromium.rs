//! Headless Chromium, driven through chromedriver's WebDriver API.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const FLAGS: [&str; 8] = [
    "--headless",
    "--window-size=1280,1400",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Chromium {
    driver: Api,
    session: String,
    _process: Program,
    _profile: TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let process = Program::start(Command::new("chromedriver").arg("--port=0"));
        let started = process.line_with(&["started successfully on port"]);
        let port = started.rsplit(' ').next().unwrap().trim_end_matches('.');
        let no_key = Key {
            id: String::new(),
            secret: String::new(),
        };
        let driver = Api::at(&format!("http://127.0.0.1:{port}"), no_key);

        let profile = TempDir::new().unwrap();
        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        if is_root {
            flags.push("--no-sandbox".into());
        }
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let answer = driver.post("/session", json!({"capabilities": {"alwaysMatch": wanted}}));
        assert_eq!(answer.status, 200, "{}", answer.text);
        Self {
            session: format!("/session/{}", text(&answer.json["value"]["sessionId"])),
            driver,
            _process: process,
            _profile: profile,
        }
    }

    fn attempt(&self, command: &str, body: Value) -> Result<Value, String> {
        let mut answer = self
            .driver
            .post(&format!("{}/{command}", self.session), body);
        match answer.status {
            200 => Ok(answer.json["value"].take()),
            _ => Err(answer.text),
        }
    }

    pub fn open(&self, url: &str) {
        self.attempt("url", json!({"url": url})).unwrap();
    }

    pub fn reload(&self) {
        self.attempt("refresh", json!({})).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.attempt("execute/sync", script).unwrap_or_default()
    }

    /// Waits until the page's visible text holds `part`, and gives all of it.
    #[track_caller]
    pub fn wait_for(&self, part: &str) -> String {
        eventually(&format!("{part:?} on the page"), || {
            let shown =
                self.evaluate("document.readyState == 'complete' && document.body.innerText");
            shown
                .as_str()
                .filter(|shown| shown.contains(part))
                .map(String::from)
        })
    }

    /// Tries the elements that match until one takes the command, as a hidden one does not.
    #[track_caller]
    fn act(&self, xpath: &str, command: &str, body: Value) {
        eventually(&format!("{xpath} to take {command}"), || {
            let found = self
                .attempt("elements", json!({"using": "xpath", "value": xpath}))
                .ok()?;
            found.as_array()?.iter().find_map(|element| {
                let command = format!("element/{}/{command}", text(&element[ELEMENT]));
                self.attempt(&command, body.clone()).ok()
            })
        });
    }

    /// Clicks the link, button or label that has this name.
    #[track_caller]
    pub fn click(&self, name: &str) {
        let named =
            format!("normalize-space()='{name}' or @aria-label='{name}' or .//strong='{name}'");
        let xpath = format!("(//a|//button|//summary|//label)[{named}]");
        self.act(&xpath, "click", json!({}));
    }

    /// Types at the end of the field that has this label.
    #[track_caller]
    pub fn fill(&self, label: &str, keys: &str) {
        let label = format!("//label[normalize-space()='{label}']");
        let xpath = format!("{label}//input | //*[@id={label}/@for]");
        self.act(&xpath, "value", json!({"text": keys}));
    }

    /// Script errors, missing assets and whatever the content security policy blocked.
    pub fn errors(&self) -> Value {
        self.attempt("se/log", json!({"type": "browser"})).unwrap()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("--- the page\n{}", self.evaluate("document.body.innerText"));
        }
        drop(self.driver.call("DELETE", &self.session).try_send());
    }
}
