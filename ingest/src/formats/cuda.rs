//! What the names of CUDA and HIP calls tell.

/// Whether a call of this name always gives the device a kernel or a graph to run.
pub(super) fn launches_work(call: &str) -> bool {
    let Some(rest) = ["cuda", "cu", "hip"].into_iter().find_map(|api| call.strip_prefix(api)) else {
        return false;
    };
    rest.starts_with("GraphLaunch") || (rest.contains("Launch") && rest.contains("Kernel"))
}
