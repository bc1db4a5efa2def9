//! The private classes of the JDK that the stand-ins name through `Shadows.java`.

#[rustfmt::skip]
const SHADOWED: [(&str, &str); 12] = [
    ("Striped", "atomic/Striped64"),
    ("LongAccumulator", "atomic/LongAccumulator"),
    ("DoubleAccumulator", "atomic/DoubleAccumulator"),
    ("Map", "ConcurrentHashMap"),
    ("Node", "ConcurrentHashMap$Node"),
    ("Forwarding", "ConcurrentHashMap$ForwardingNode"),
    ("TreeBin", "ConcurrentHashMap$TreeBin"),
    ("TreeNode", "ConcurrentHashMap$TreeNode"),
    ("Queue", "ConcurrentLinkedQueue"),
    ("Link", "ConcurrentLinkedQueue$Node"),
    ("Lock", "locks/ReentrantLock"),
    ("Sync", "locks/ReentrantLock$Sync"),
];

/// A name or a descriptor with the JDK's classes in place of their shadows.
pub fn unshadow(text: &str) -> String {
    let shadows = SHADOWED.iter().filter(|_| text.contains("Shadows$"));
    shadows.fold(text.to_owned(), |text, (shadow, class)| {
        let shadow = format!("warpcheck/device/Shadows${shadow}");
        text.replace(&shadow, &format!("java/util/concurrent/{class}"))
    })
}
