//! The lab's edge and its stand-in cloud.

use serde_json::Value;

use super::{Lab, User};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub fn joined(list: &Value) -> String {
    list.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(",")
}

impl Lab {
    /// Starts HAProxy, and gives `user` the route `web` on it.
    pub fn edge_for(&self, user: &User, options: &str) -> Value {
        let edge: Value =
            self.run(&["edge"].into_iter().chain(options.split(' ')).collect::<Vec<_>>()).parse().unwrap();
        let [sockets, live, standby] = ["sockets", "live", "standby"].map(|key| &edge[key]);
        user.configure(&format!(
            "[traffic.web]\ndriver = 'haproxy'\nsockets = {sockets}\nbackend = 'web'\nlive = {live}\nstandby = {standby}"
        ));
        edge
    }

    /// The live side's percentage of that many requests, as the servers saw them.
    pub fn measured_share(&self, requests: u32) -> f64 {
        let seen: Value = self.run(&["edge-measure", &requests.to_string()]).parse().unwrap();
        let live = seen.as_object().unwrap().iter().filter(|(name, _)| name.starts_with("app"));
        100.0 * live.map(|(_, count)| count.as_f64().unwrap()).sum::<f64>() / f64::from(requests)
    }

    /// Starts the cloud. The user has a kubeconfig and a key, and can reach no other cloud.
    pub fn cloud(&self, options: &[&str]) -> (Value, User) {
        let cloud: Value = self.run(&[&["cloud"], options].concat()).parse().unwrap();
        let pairs =
            [("YC_ENDPOINT", "endpoint"), ("YC_SERVICE_ACCOUNT_KEY_FILE", "key_file"), ("YC_FOLDER_ID", "folder")];
        let user = pairs.iter().fold(self.observer(), |user, (name, key)| user.with(name, text(&cloud[key])));
        (cloud, user)
    }

    /// Applies a merge patch, and returns the whole state.
    #[track_caller]
    pub fn cloud_state(&self, patch: Value) -> Value {
        self.run(&["cloud-state", &patch.to_string()]).parse().unwrap()
    }

    /// And ages its Lease, as a minute's wait would.
    pub fn stop_the_controller(&self) {
        self.cloud_state(serde_json::json!({"controller": "stopped"}));
        let patch = r#"{"spec": {"renewTime": "2023-03-14T19:04:47.000000Z"}}"#;
        self.change(&format!("patch lease cloud-controller-manager -n kube-system --type merge -p '{patch}'"));
    }

    /// `kubectl` with words that are written as in a shell.
    #[track_caller]
    pub fn change(&self, words: &str) {
        self.kubectl(&shell_words::split(words).unwrap().iter().map(String::as_str).collect::<Vec<_>>(), "");
    }
}
