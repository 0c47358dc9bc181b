// LiteRT 2: CompiledModel

import android.content.Context
import android.system.Os
import com.google.ai.edge.litert.Accelerator
import com.google.ai.edge.litert.CompiledModel
import com.google.ai.edge.litert.Environment
import com.google.ai.edge.litert.LiteRtException
import com.google.ai.edge.litert.TensorBuffer
import java.io.File
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.ByteOrder
import org.json.JSONObject

private val OPTIONS_OF = mapOf(
    "cpu" to setOf("threads"),
    "xnnpack" to setOf("threads", "allow_fp16"),
    "gpu" to setOf("threads", "allow_fp16", "sustained_speed"),
    "npu" to setOf("threads"),
)

// CompiledModel cannot turn these options on.
private val NO_SWITCH = setOf("xnnpack" to "allow_fp16", "gpu" to "sustained_speed")

// These are the output types that a TensorBuffer can read, since it reads only elements of 1, 4 or 8 bytes.
private val READABLE = setOf("float32", "int64", "int32", "int8", "uint8", "bool")

private fun unreadableOutput(artifact: JSONObject) = artifact.tensors("outputs").firstOrNull { it.dtype !in READABLE }

/**
 * Says whether XNNPACK must run the file through the Interpreter. That is so for a generator, because a TensorBuffer can
 * pass the context on only through an array in the app's heap.
 */
private fun Shipped.needsInterpreter(artifact: JSONObject) = generation != null || unreadableOutput(artifact) != null

private fun Shipped.openRunner(step: LitepickModel.Step, artifact: JSONObject): Runner {
    // CompiledModel always uses XNNPACK, so a `cpu` step needs the Interpreter.
    if (step.delegate == "cpu" || (step.delegate == "xnnpack" && needsInterpreter(artifact))) {
        return InterpreterRunner(this, step, artifact)
    }
    unreadableOutput(artifact)?.let { error("CompiledModel cannot read the ${it.dtype} output ${it.name}") }
    return when (step.delegate) {
        "npu" -> openNpu(step, artifact)
        "gpu" -> try {
            openGpu(step, artifact, cacheOf(step, artifact))
        } catch (failure: LiteRtException) {
            // The cache may have caused the failure, as on a full disk, so the second try uses none.
            openGpu(step, artifact, null)
        }
        else -> try {
            CompiledRunner(this, artifact, file(artifact.getString("path")), null, step.optionsFor(Accelerator.CPU))
        } catch (refused: LiteRtException) {
            // The Interpreter has the same XNNPACK and loads more models, such as those with variable tensors.
            InterpreterRunner(this, step, artifact)
        }
    }
}

private fun LitepickModel.Step.optionsFor(vararg accelerators: Accelerator) =
    CompiledModel.Options(*accelerators).also { it.cpuOptions = CompiledModel.CpuOptions(option<Int>("threads")) }

private fun Shipped.openGpu(step: LitepickModel.Step, artifact: JSONObject, cache: DelegateCache?): Runner {
    val options = step.optionsFor(Accelerator.GPU, Accelerator.CPU)
    options.gpuOptions = CompiledModel.GpuOptions(
        precision =
            if (step.option("allow_fp16")) CompiledModel.GpuOptions.Precision.FP16
            else CompiledModel.GpuOptions.Precision.FP32,
        // Unless a backend is forced, LiteRT may fall back from OpenCL to OpenGL, whose speed was not measured.
        backend = when (step.gpuBackend) {
            "opencl" -> CompiledModel.GpuOptions.Backend.OPENCL
            "opengl" -> CompiledModel.GpuOptions.Backend.OPENGL
            else -> null
        },
        serializationDir = cache?.folder,
        modelCacheKey = cache?.token,
        serializeProgramCache = cache?.let { true },
    )
    return CompiledRunner(this, artifact, file(artifact.getString("path")), Accelerator.GPU, options)
}

/**
 * Opens a step on the NPU. If LiteRT may use the CPU, it silently runs an uncompiled file on the CPU, and the Kotlin
 * API cannot tell which processor was used. So the CPU is allowed only for a compiled file with the manifest's hash,
 * because nothing but the NPU can run that file's NPU partitions.
 */
private fun Shipped.openNpu(step: LitepickModel.Step, artifact: JSONObject): Runner {
    // The hash is checked because Play gives phones with other chips the uncompiled file under the same name.
    val file = placesOf(artifact).firstOrNull { it.hashOrNull() == artifact.getString("sha256") }
        ?: error("${artifact.getString("path")} is not in the app or its AI pack")
    // If the NPU is the only accelerator listed, LiteRT adds the CPU. Listing NONE as well prevents that.
    val rest = if (artifact.isNull("soc")) Accelerator.NONE else Accelerator.CPU
    val options = step.optionsFor(Accelerator.NPU, rest)
    // litepick times Qualcomm's NPU in this mode. Other makers' libraries ignore the option.
    options.qualcommOptions = CompiledModel.QualcommOptions(
        htpPerformanceMode = CompiledModel.QualcommOptions.HtpPerformanceMode.HIGH_PERFORMANCE
    )
    val runner = CompiledRunner(this, artifact, file, Accelerator.NPU, options)
    // The model is run once here, because a partition that no driver took fails only when it runs. The self-check
    // cannot be relied on for that, since it is not repeated once it has passed.
    for (entry in runner.entryPoints) {
        runner.closeOnFailure { runner.run(entry, entry.inputs.associate { it.name to zeros(it) }) }
    }
    return runner
}

/**
 * Returns a folder of the app's native libraries in which the only dispatch library is the one for this phone's chip.
 * LiteRT loads the first dispatch library that it finds, so an app that has several gets a folder of links.
 */
@Synchronized
private fun dispatchFolder(context: Context): String {
    val installed = File(context.applicationInfo.nativeLibraryDir)
    val libraries = installed.list().orEmpty().toSet()
    val dispatchLibraries = libraries.filter { it.startsWith("libLiteRtDispatch") }.toSet()
    if (dispatchLibraries.size < 2) return installed.path

    val chip = socModel().orEmpty()
    val maker = when {
        chip.startsWith("MT", ignoreCase = true) -> "MediaTek"
        chip.startsWith("Tensor", ignoreCase = true) -> "GoogleTensor"
        else -> "Qualcomm"
    }
    // The installed folder moves when the app is updated, so its path is part of the name.
    val links = File(context.codeCacheDir, "litepick/npu-${sha256("$installed $maker")}").apply { mkdirs() }
    val otherMakers = dispatchLibraries - "libLiteRtDispatch_$maker.so"
    for (name in libraries - otherMakers) {
        val link = File(links, name)
        if (!link.exists()) Os.symlink(File(installed, name).absolutePath, link.path)
    }
    return links.path
}

private fun ShippedFile.hashOrNull() = try {
    open().use(::sha256)
} catch (absent: IOException) {
    null
}

/** Runs the first entry point and the shorter ones, but never a generator's `decode`. */
private class CompiledRunner(
    shipped: Shipped,
    artifact: JSONObject,
    file: ShippedFile,
    needed: Accelerator?,
    options: CompiledModel.Options,
) : Runner {
    val entryPoints = listOf(shipped.firstEntryPoint(artifact)) + shipped.shorterEntryPoints(artifact)
    private val owned = ArrayList<AutoCloseable>()

    // The buffers are by signature, and then by the tensor's name.
    private val sources = HashMap<String, Map<String, TensorBuffer>>()
    private val sinks = HashMap<String, Map<String, TensorBuffer>>()

    private val model = closeOnFailure {
        val settings =
            if (needed == Accelerator.NPU) mapOf(Environment.Option.DispatchLibraryDir to dispatchFolder(shipped.context))
            else emptyMap()
        val environment = own(Environment.create(settings))
        // LiteRT would silently ignore an accelerator that it lacks.
        check(needed == null || needed in environment.getAvailableAccelerators()) {
            "a library is missing: LiteRT has no $needed accelerator"
        }
        val model = own(
            if (file.assets == null) CompiledModel.create(file.path, options, environment)
            else CompiledModel.create(file.assets, file.path, options, environment)
        )
        for (entry in entryPoints) {
            val signature = entry.signature
            sources[signature] = entry.inputs.associate { it.name to own(model.createInputBuffer(it.name, signature)) }
            sinks[signature] = entry.outputs.associate { it.name to own(model.createOutputBuffer(it.name, signature)) }
        }
        model
    }

    override fun run(entry: EntryPoint, inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer> {
        val (inputBuffers, outputBuffers) = sources.getValue(entry.signature) to sinks.getValue(entry.signature)
        for (input in entry.inputs) inputBuffers.getValue(input.name).write(inputs.getValue(input.name), input)
        model.run(inputBuffers, outputBuffers, entry.signature)
        return entry.outputs.associate { it.name to outputBuffers.getValue(it.name).read(it) }
    }

    override fun close() {
        owned.asReversed().forEach { it.close() }
    }

    private fun <T : AutoCloseable> own(part: T) = part.also(owned::add)
}

private fun TensorBuffer.write(bytes: ByteBuffer, tensor: LitepickModel.Tensor) {
    // If an input were too short, LiteRT would silently fill the rest from the previous input.
    require(bytes.remaining() == tensor.bytes) {
        "The input ${tensor.name} has ${tensor.bytes} bytes, not ${bytes.remaining()}."
    }
    val native = bytes.duplicate().order(ByteOrder.nativeOrder())
    when (tensor.dtype) {
        "float32" -> writeFloat(FloatArray(tensor.size).also { native.asFloatBuffer().get(it) })
        "int64" -> writeLong(LongArray(tensor.size).also { native.asLongBuffer().get(it) })
        "int32" -> writeInt(IntArray(tensor.size).also { native.asIntBuffer().get(it) })
        // writeInt8 copies raw bytes, so it serves every other type.
        else -> writeInt8(ByteArray(tensor.bytes).also { native.get(it) })
    }
}

private fun TensorBuffer.read(tensor: LitepickModel.Tensor): ByteBuffer {
    fun holding(count: Int) = ByteBuffer.allocate(count * tensor.width).order(ByteOrder.nativeOrder())
    return when (tensor.dtype) {
        "float32" -> readFloat().let { holding(it.size).apply { asFloatBuffer().put(it) } }
        "int64" -> readLong().let { holding(it.size).apply { asLongBuffer().put(it) } }
        "int32" -> readInt().let { holding(it.size).apply { asIntBuffer().put(it) } }
        else -> ByteBuffer.wrap(readInt8()).order(ByteOrder.nativeOrder())
    }
}
