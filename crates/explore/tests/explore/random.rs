//! Seeded random DVE models that use the whole language.

use rand::prelude::*;

pub struct Generator {
    random: SmallRng,
    processes: usize,
    /// Whether indices and divisors may be bad.
    risky: bool,
    /// How often an expression names a shared variable rather than a local one.
    sharing: f64,
    /// The length of `wide`, which makes a state of many words out of few values.
    width: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        let mut random = SmallRng::seed_from_u64(seed);
        Generator {
            processes: random.random_range(2..=4),
            risky: random.random_bool(0.25),
            sharing: *[0.05, 0.2, 0.5].choose(&mut random).unwrap(),
            width: *[2, 2, 5, 9, 30].choose(&mut random).unwrap(),
            random,
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices.choose(&mut self.random).unwrap().to_string()
    }

    fn index(&mut self, length: usize) -> String {
        match self.below(3) {
            0 => self.below(length).to_string(),
            _ if self.risky && self.chance(0.1) => self.expression(1),
            _ => format!("({} * 7 & 255) % {length}", self.expression(0)),
        }
    }

    fn place(&mut self) -> String {
        if !self.chance(self.sharing) {
            return self.pick(&["x", "y", "own[0]", "own[x & 1]"]);
        }
        match self.below(4) {
            0 => format!("flags[{}]", self.index(3)),
            1 => format!("wide[{}]", self.index(self.width)),
            _ => self.pick(&["g", "h"]),
        }
    }

    fn expression(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 4 } else { 10 }) {
            0 => self.below(4).to_string(),
            1 if self.chance(self.sharing) => self.observation(),
            1..=3 => self.place(),
            4 => format!("{}({})", self.pick(&["!", "-", "~"]), self.expression(depth - 1)),
            5 if !self.risky => format!(
                "({} {} {})",
                self.expression(depth - 1),
                self.pick(&["/", "%"]),
                self.pick(&["2", "3", "-1", "-3"])
            ),
            5 => format!(
                "({} {} ({} + 1))",
                self.expression(depth - 1),
                self.pick(&["/", "%"]),
                self.expression(0)
            ),
            6 => format!("table[{}]", self.index(4)),
            _ => {
                let operators = [
                    "+", "-", "*", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!=",
                    "&&", "||", "imply",
                ];
                format!(
                    "({} {} {})",
                    self.expression(depth - 1),
                    self.pick(&operators),
                    self.expression(depth - 1)
                )
            }
        }
    }

    fn condition(&mut self) -> String {
        match self.below(4) {
            0 => self.expression(2),
            1 => format!("{} && {}", self.condition(), self.condition()),
            _ => format!(
                "{} {} {}",
                self.place(),
                self.pick(&["<", "<=", "!=", "==", ">="]),
                self.expression(0)
            ),
        }
    }

    /// Something that can be said from outside the processes.
    pub fn observation(&mut self) -> String {
        let process = self.below(self.processes);
        match self.below(4) {
            0 => format!("(P{process}->x == {})", self.below(3)),
            1 => format!("(g < {})", 1 + self.below(2)),
            _ => format!("P{process}.s{}", self.below(3)),
        }
    }

    pub fn formula(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 1 } else { 6 }) {
            0 => self.observation(),
            1..=3 => format!(
                "{} ({})",
                self.pick(&["G", "F", "G F", "F G", "!"]),
                self.formula(depth - 1)
            ),
            _ => format!(
                "({}) {} ({})",
                self.formula(depth - 1),
                self.pick(&["U", "R", "&&", "||", "->"]),
                self.formula(depth - 1)
            ),
        }
    }

    fn assignment(&mut self) -> String {
        let place = self.place();
        match self.below(8) {
            0 | 1 => format!("{place} = {}", self.below(3)),
            2 => format!("{place} = ({place} + 1) % 3"),
            3 => format!(
                "{place} = ({} & 1) * {}",
                self.expression(1),
                self.pick(&["-1", "200", "32767", "40000"])
            ),
            4 => format!("{place} = {}", self.place()),
            _ => format!("{place} = {} & 3", self.expression(2)),
        }
    }

    fn transition(&mut self, from: usize, states: usize) -> String {
        let to = if self.chance(0.6) { (from + 1) % states } else { self.below(states) };
        let mut text = format!("s{from} -> s{to} {{");
        if self.chance(0.4) {
            text += &format!(" guard {};", self.condition());
        }
        if self.chance(self.sharing / 2.0 + 0.1) {
            text += &match self.below(7) {
                0 => format!(" sync signal{};", self.pick(&["!", "?"])),
                1 => format!(" sync value!{} & 3;", self.expression(1)),
                2 => format!(" sync value?{};", self.place()),
                3 => format!(" sync buffer!{} & 1;", self.expression(1)),
                4 => format!(" sync buffer?{};", self.place()),
                5 => format!(" sync pair!{{{}, {}}};", self.place(), self.place()),
                _ => format!(" sync pair?{{{}, {}}};", self.place(), self.place()),
            };
        }
        let effects: Vec<String> = (0..self.below(3)).map(|_| self.assignment()).collect();
        if !effects.is_empty() {
            text += &format!(" effect {};", effects.join(", "));
        }
        text + " }"
    }

    pub fn model(&mut self) -> String {
        let mut text = format!(
            "byte g, flags[3] = {{1}}; int h = -1, wide[{}]; const byte table[4] = {{2, 0, 3, 1}};\n\
             channel signal, value; channel {{byte}} buffer[2]; channel {{byte, int}} pair[0];\n",
            self.width
        );
        for process in 0..self.processes {
            let states = 3 + self.below(2);
            let names: Vec<String> = (0..states).map(|state| format!("s{state}")).collect();
            text += &format!(
                "process P{process} {{ byte x, own[2]; int y; state {}; init s0;",
                names.join(", ")
            );
            if self.chance(0.1) {
                text += " commit s1;";
            }
            if self.risky && self.chance(0.2) {
                text += &format!(" assert s2: {};", self.condition());
            }
            let count = states + self.below(if self.sharing > 0.3 { 12 } else { 4 });
            let transitions: Vec<String> =
                (0..count).map(|number| self.transition(number % states, states)).collect();
            text += &format!("\ntrans {};\n}}\n", transitions.join(",\n  "));
        }
        text + "system async;\n"
    }
}
