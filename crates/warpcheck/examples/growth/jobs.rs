//! The inputs, each made for any size.

type Files = Vec<(&'static str, String)>;

pub struct Job {
    pub name: &'static str,
    pub size: usize,
    /// `#` stands for the size.
    pub command: &'static str,
    pub status: i32,
    pub files: fn(usize) -> Files,
}

const fn job(
    name: &'static str,
    size: usize,
    command: &'static str,
    files: fn(usize) -> Files,
) -> Job {
    Job { name, size, command, status: 0, files }
}

const fn violated(job: Job) -> Job {
    Job { status: 1, ..job }
}

#[rustfmt::skip]
pub const JOBS: &[Job] = &[
    job("`explore`: n thousand states", 500, "explore m.dve --device cpu", grid),
    job("`explore --ltl`: n thousand states", 100, "explore m.dve --device cpu --ltl GF(a==0||b==0)", grid),
    job("`explore --export`: n thousand states", 50, "explore m.dve --device cpu --export m.aut", grid),
    violated(job("`explore`: a trace of n steps", 3000, "explore m.dve --device cpu -d --chart t.html", line)),
    job("`explore`: a ring of n DVE processes", 100, "explore m.dve --device cpu -d", ring),
    job("`explore --por`: the same", 100, "explore m.dve --device cpu -d --por", ring),
    job("`explore`: an SLCO machine of n states", 500, "explore m.slco --device cpu -d", machine),
    job("`explore`: a network of n LTSs", 30, "explore m.exp --device cpu -d", network),
    job("`explore`: an `.aut` of n thousand steps", 100, "explore m.aut --device cpu", lts),
    job("`explore`: TLA+, n thousand states", 200, "explore M.tla --device cpu", |n| tla_grid(n, "")),
    job("`explore`: TLA+, the same with liveness", 200, "explore M.tla --device cpu", |n| tla_grid(n, "PROPERTY Returns")),
    job("`explore`: TLA+, a ring of n processes", 100, "explore M.tla --device cpu", tla_ring),
    job("`explore`: Promela, a ring of n processes", 20, "explore m.pml --device cpu", promela_ring),
    job("`explore`: a Petri net, a ring of n places", 500, "explore m.pnml --device cpu", net_ring),
    job("`litmus generate`: a chain of n threads", 50, "litmus generate #.SB", |_| Vec::new()),
    violated(job("`litmus check`: a chain of n threads", 10, "litmus check t.litmus", |n| chain(n, "release", "acquire"))),
    job("`litmus check`: n threads on a counter", 6, "litmus check t.litmus", counter),
    job("`litmus check`: n threads that add different numbers", 6, "litmus check t.litmus", sums),
    job("`litmus check`: n threads in an election", 6, "litmus check t.litmus", election),
    job("`litmus check`: n threads under a lock", 2, "litmus check t.litmus", lock),
    job("`litmus fix`: a chain of n threads", 2, "litmus fix t.litmus", |n| chain(n, "relaxed", "relaxed")),
    job("`uniformity`: a kernel of n stages", 100, "uniformity k.cl", |n| stages(n, true)),
    job("`coarsen`: the same", 100, "coarsen k.cl --factor 4 -o k.ptx", |n| stages(n, true)),
    job("`verify`: a kernel of n stages", 20, "verify k.cl --block 256", |n| stages(n, true)),
    violated(job("`verify`: the same, less a barrier", 20, "verify k.cl --block 256", |n| stages(n, false))),
    job("`verify`: n stores to one array", 20, "verify k.cl --block 256 --grid 64", stores),
    job("`verify`: n CUDA kernels", 20, "verify k.cu", kernels),
    job("`verify`: launches on n streams", 6, "verify k.cu", streams),
    job("`verify`: n recorded launches", 30, "verify k.cu --launches r.toml", launches),
];

fn each(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(between)
}

fn grid(thousands: usize) -> Files {
    let process = |name: &str, modulus: usize| {
        format!(
            "process P{name} {{ state s; init s; trans s -> s {{ effect {name} = ({name} + 1) % {modulus}; }}; }}"
        )
    };
    vec![(
        "m.dve",
        format!("int a, b;\n{}\n{}\nsystem async;", process("a", 1000), process("b", thousands)),
    )]
}

fn tla(units: &str, config: &str) -> Files {
    vec![
        ("M.tla", format!("---- MODULE M ----\nEXTENDS Naturals\n{units}\n====")),
        ("M.cfg", format!("SPECIFICATION Spec {config}")),
    ]
}

fn tla_grid(thousands: usize, property: &str) -> Files {
    let units = format!(
        r"VARIABLES a, b
A == a' = (a + 1) % 1000 /\ UNCHANGED b
B == b' = (b + 1) % {thousands} /\ UNCHANGED a
Spec == a = 0 /\ b = 0 /\ [][A \/ B]_<<a, b>> /\ WF_a(A)
Returns == []<>(a = 0)"
    );
    tla(&units, property)
}

fn tla_ring(count: usize) -> Files {
    let units = format!(
        r"VARIABLE has
Pass(p) == has[p] /\ has' = [has EXCEPT ![p] = FALSE, ![1 + (p % {count})] = TRUE]
Spec == has = [p \in 1..{count} |-> p = 1] /\ [][\E p \in 1..{count} : Pass(p)]_has"
    );
    tla(&units, "")
}

fn promela_ring(count: usize) -> Files {
    let text = format!(
        "chan link[{count}] = [1] of {{ bit }};
active [{count}] proctype P() {{ do :: link[_pid]?1 -> link[(_pid + 1) % {count}]!1 od }}
init {{ link[0]!1 }}"
    );
    vec![("m.pml", text)]
}

fn net_ring(count: usize) -> Files {
    let stage = |at: usize| {
        format!(
            r#"<place id="p{at}"><initialMarking><text>{}</text></initialMarking></place>
<transition id="t{at}"/><arc id="a{at}" source="p{at}" target="t{at}"/>
<arc id="b{at}" source="t{at}" target="p{}"/>"#,
            u8::from(at == 0),
            (at + 1) % count
        )
    };
    let page: String = (0..count).map(stage).collect();
    let net = r#"<net id="ring" type="http://www.pnml.org/version-2009/grammar/ptnet">"#;
    vec![("m.pnml", format!(r#"<pnml>{net}<page id="page">{page}</page></net></pnml>"#))]
}

fn line(steps: usize) -> Files {
    let text = format!(
        "int a; process P {{ state s; init s; trans s -> s {{ guard a < {steps}; effect a = a + 1; }}; }} system async;"
    );
    vec![("m.dve", text)]
}

fn ring(count: usize) -> Files {
    let processes = each(count, "\n", |n| {
        let (first, next) = (if n == 0 { "busy" } else { "idle" }, (n + 1) % count);
        format!(
            "process P{n} {{ state idle, busy, done; init {first}; trans idle -> busy {{ sync c{n}?; }}, \
             busy -> done {{ effect laps = (laps + 1) % 7; }}, done -> idle {{ sync c{next}!; }}; }}"
        )
    });
    let channels = each(count, ", ", |n| format!("c{n}"));
    vec![("m.dve", format!("byte laps; channel {channels};\n{processes}\nsystem async;"))]
}

fn machine(count: usize) -> Files {
    let states = each(count - 1, " ", |n| format!("s{}", n + 1));
    let steps =
        each(count, "\n", |n| format!("s{n} -> s{} {{ x := (x + {n}) % 11 }}", (n + 1) % count));
    let text = format!(
        "model M {{ classes C {{ variables Byte x state machines S {{ initial s0 states {states} \
         transitions {steps} }} }} objects c: C() }}"
    );
    vec![("m.slco", text)]
}

fn network(count: usize) -> Files {
    let action = |rule: usize, at: usize| match at {
        _ if at == rule => "give",
        _ if at == (rule + 1) % count => "get",
        _ => "_",
    };
    let rules = each(count, ",\n", |n| {
        format!("{} -> pass{n}", each(count, " * ", |at| action(n, at).into()))
    });
    let leaves =
        each(count, " || ", |n| format!("\"{}.aut\"", if n == 0 { "full" } else { "empty" }));
    let leaf = |initial| format!("des ({initial}, 2, 2)\n(0, get, 1)\n(1, give, 0)\n");
    vec![
        ("m.exp", format!("par {rules} in {leaves} end par")),
        ("empty.aut", leaf(0)),
        ("full.aut", leaf(1)),
    ]
}

fn lts(thousands: usize) -> Files {
    let (steps, states) = (1000 * thousands, 250 * thousands);
    let lines =
        each(steps, "\n", |n| format!("({}, \"a{}\", {})", n / 4, n % 97, (n * 7 + 1) % states));
    vec![("m.aut", format!("des (0, {steps}, {states})\n{lines}\n"))]
}

fn litmus(threads: Vec<Vec<String>>, condition: &str) -> Files {
    let heads = each(threads.len(), " | ", |n| format!("P{n}@cta {n}"));
    let rows = each(threads[0].len(), " ;\n", |row| {
        each(threads.len(), " | ", |n| threads[n][row].clone())
    });
    vec![("t.litmus", format!("PTX t\n{{ }}\n{heads} ;\n{rows} ;\n{condition}\n"))]
}

fn chain(count: usize, store: &str, load: &str) -> Files {
    let thread = |n: usize| {
        let first =
            if n == 0 { "st.relaxed.gpu x, 1".into() } else { format!("ld.{load}.gpu r0, f{n}") };
        let last = n + 1 == count;
        vec![
            first,
            if last {
                "ld.relaxed.gpu r1, x".into()
            } else {
                format!("st.{store}.gpu f{}, 1", n + 1)
            },
        ]
    };
    let seen = each(count - 1, " /\\ ", |n| format!("{}:r0=1", n + 1));
    litmus((0..count).map(thread).collect(), &format!("exists {seen} /\\ {}:r1=0", count - 1))
}

fn counter(count: usize) -> Files {
    litmus(vec![vec!["atom.relaxed.gpu.add r0, x, 1".into()]; count], &format!("forall x={count}"))
}

fn sums(count: usize) -> Files {
    let threads = (1..=count).map(|n| vec![format!("atom.relaxed.gpu.add r0, x, {n}")]);
    litmus(threads.collect(), &format!("forall x={}", count * (count + 1) / 2))
}

fn election(count: usize) -> Files {
    let threads = (1..=count).map(|n| vec![format!("atom.relaxed.gpu.cas r0, x, 0, {n}")]);
    litmus(threads.collect(), "~exists 0:r0=0 /\\ 1:r0=0")
}

fn lock(count: usize) -> Files {
    let code = "L:;atom.acquire.gpu.cas r0, m, 0, 1;bne r0, 0, L;ld.weak r1, x;add r1, r1, 1;st.weak x, r1;st.release.gpu m, 0";
    litmus(vec![code.split(';').map(String::from).collect(); count], &format!("forall x={count}"))
}

fn stages(count: usize, is_whole: bool) -> Files {
    let body = each(count, "\n", |n| {
        let barrier = if is_whole || n != count / 2 { "barrier(CLK_LOCAL_MEM_FENCE);" } else { "" };
        let (to, from) = (n % 2, 1 - n % 2);
        format!(
            "s[{to}][t] = t % 3 == {} ? s[{from}][(t + {n}) % 256] : s[{from}][255 - t] * 2; {barrier}",
            n % 3
        )
    });
    let text = format!(
        "kernel void k(global float *a) {{ local float s[2][256]; int t = get_local_id(0);\n\
         s[1][t] = a[get_global_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);\n{body}\na[get_global_id(0)] = s[0][t]; }}"
    );
    vec![("k.cl", text)]
}

fn stores(count: usize) -> Files {
    let body = each(count, "\n", |n| format!("a[i * {count} + {n}] += b[i + {n}];"));
    let head = "kernel void k(global int *a, global const int *b) { int i = get_global_id(0);";
    vec![("k.cl", format!("{head}\n{body} }}"))]
}

fn kernels(count: usize) -> Files {
    let text = each(count, "\n", |n| {
        format!(
            "extern \"C\" __global__ void k{n}(float *a, int n) {{ int i = blockIdx.x * blockDim.x + threadIdx.x; \
             if (blockIdx.x < 999 && i < n) a[i * {0} + {n}] = a[i * {0}] + 1; }}",
            n + 1
        )
    });
    vec![("k.cu", text)]
}

fn streams(count: usize) -> Files {
    let text = format!(
        "__global__ void k(float *a) {{ a[blockIdx.x * 256 + threadIdx.x] += 1; }}
int main() {{ float *a; cudaMalloc(&a, {count} * 4096); cudaStream_t s[{count}];
for (int i = 0; i < {count}; i++) {{ cudaStreamCreate(s + i); k<<<4, 256, 0, s[i]>>>(a + 1024 * i); }} }}"
    );
    vec![("k.cu", text)]
}

fn launches(count: usize) -> Files {
    let lines = each(count, "\n", |n| {
        format!("{{ grid = [{}], block = [128], arguments = \"a, {}\" }},", n + 1, 128 * n + 100)
    });
    let head = "version = 1\n[[kernel]]\nsymbol = \"k0\"\nparameters = [8, 4]";
    [kernels(1), vec![("r.toml", format!("{head}\nlaunches = [\n{lines}\n]\n"))]].concat()
}
