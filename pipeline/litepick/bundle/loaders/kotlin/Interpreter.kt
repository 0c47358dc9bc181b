// The Interpreter API, which runs every step under LiteRT 1, and some CPU steps under LiteRT 2

import java.io.Closeable
import java.nio.ByteBuffer
import java.nio.ByteOrder
import org.json.JSONObject
import org.tensorflow.lite.Interpreter

private class InterpreterRunner(
    shipped: Shipped,
    step: LitepickModel.Step,
    artifact: JSONObject,
    private val delegate: Closeable? = null,
    attach: (Interpreter.Options) -> Unit = {},
) : Runner {
    private val signature = shipped.model.getString("signature")
    private val outputs = artifact.tensors("outputs")

    // The constructor applies the delegate, and throws if that fails.
    private val interpreter = delegate.closeOnFailure {
        // The ops that an accelerator does not take run on XNNPACK, as they did when litepick checked the step.
        val options = Interpreter.Options().setNumThreads(step.option("threads")).setUseXNNPACK(step.delegate != "cpu")
        Interpreter(shipped.file(artifact.getString("path")).map(), options.also(attach))
    }

    override fun run(inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer> {
        // No output buffers are passed in, because an output's size may depend on the input.
        interpreter.runSignature(inputs, emptyMap(), signature)
        return outputs.associate {
            val live = interpreter.getOutputTensorFromSignature(it.name, signature).asReadOnlyBuffer()
            it.name to ByteBuffer.allocate(live.capacity()).order(ByteOrder.nativeOrder()).put(live).rewound()
        }
    }

    override fun close() {
        interpreter.close()
        // The delegate is closed second, because the interpreter uses it until the interpreter is closed.
        delegate?.close()
    }
}
