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
    // The constructor applies the delegate, and throws if that fails.
    private val interpreter = delegate.closeOnFailure {
        // The ops that an accelerator does not take run on XNNPACK, as they did when litepick checked the step.
        val options = Interpreter.Options().setNumThreads(step.option("threads")).setUseXNNPACK(step.delegate != "cpu")
        Interpreter(shipped.file(artifact.getString("path")).map(), options.also(attach))
    }

    override fun run(entry: EntryPoint, inputs: Map<String, ByteBuffer>) =
        runInPlace(entry, inputs, entry.outputs.map { it.name }).mapValues { (_, live) ->
            ByteBuffer.allocate(live.capacity()).order(ByteOrder.nativeOrder()).put(live).rewound()
        }

    // runSignature needs every input of the file's first subgraph. For any other, such as `decode`, it sets only those
    // that it is given, and allocates the tensors only once.
    override fun runInPlace(
        entry: EntryPoint,
        inputs: Map<String, ByteBuffer>,
        outputs: List<String>,
    ): Map<String, ByteBuffer> {
        // No output buffers are passed in, because an output's size may depend on the input.
        interpreter.runSignature(inputs, emptyMap(), entry.signature)
        return outputs.associateWith { interpreter.getOutputTensorFromSignature(it, entry.signature).asReadOnlyBuffer() }
    }

    override fun close() {
        interpreter.close()
        // The delegate is closed second, because the interpreter uses it until the interpreter is closed.
        delegate?.close()
    }
}
