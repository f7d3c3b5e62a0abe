//! The sources of a context that was picked in the console, or that is one of a fleet.

use quorate_core::model::Failure;

use super::{Global, Sources, no_cluster};

impl Sources {
    /// For the demo, which reads no kubeconfig.
    #[cfg(feature = "tui")]
    pub fn without_a_cluster(global: Global) -> Result<Self, Failure> {
        Self::of(global, Err(no_cluster()), false)
    }

    /// `self` is where the console began. Only there do the flags that lead to a cluster hold.
    pub fn switch_context(&self, context: Option<&str>) -> Result<Self, Failure> {
        if context == self.context() {
            return Self::of(self.global.clone(), self.kubeconfig.clone(), false);
        }
        // What is kept is listed, so that a new flag is left behind unless someone decides otherwise.
        let Global { kubeconfig, ssh_command, no_exec, read_only, config, timeout, .. } = self.global.clone();
        let context = context.map(Into::into);
        let global =
            Global { context, kubeconfig, ssh_command, no_exec, read_only, config, timeout, ..Global::default() };
        Self::of(global, self.kubeconfig.clone(), true)
    }

    /// As `switch_context`, for a question that nobody is watching.
    pub fn unattended(&self, context: Option<&str>) -> Result<Self, Failure> {
        Ok(Self { is_unattended: true, ..self.switch_context(context)? })
    }
}
