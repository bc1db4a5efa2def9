package warpcheck.device;

/** The compiler has a lambda implement one of these if all it does is add its two numbers, or take the lesser or the greater. */
interface Operator {
    interface Add extends Operator {}

    interface Min extends Operator {}

    interface Max extends Operator {}
}
