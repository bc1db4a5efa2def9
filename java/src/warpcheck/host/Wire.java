package warpcheck.host;

import java.nio.ByteBuffer;

/** Reads what the compiler's {@code plan.rs} writes. */
final class Wire {
    private final ByteBuffer bytes;

    Wire(byte[] bytes) {
        this.bytes = ByteBuffer.wrap(bytes);
    }

    int number() {
        return bytes.getInt();
    }

    boolean flag() {
        return number() != 0;
    }

    String text() {
        char[] units = new char[number()];
        for (int index = 0; index < units.length; index++) {
            units[index] = (char) number();
        }
        return new String(units);
    }

    String[] texts() {
        String[] texts = new String[number()];
        for (int index = 0; index < texts.length; index++) {
            texts[index] = text();
        }
        return texts;
    }
}
