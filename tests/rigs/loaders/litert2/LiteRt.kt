// The part of LiteRT 2's Kotlin API that the loader uses, with the names, order and defaults of its source at v2.2.0.
package com.google.ai.edge.litert

import android.content.res.AssetManager
import java.io.File
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.Base64
import rig.Test

enum class Accelerator { NONE, CPU, GPU, NPU }

class LiteRtException(code: Int, message: String) : Exception(message)

private fun call(name: String, vararg arguments: Pair<String, Any?>) = try {
    Test.call(name, arguments.toMap())
} catch (failure: IllegalArgumentException) {
    throw LiteRtException(3, failure.message.orEmpty())
}

/** The app fails if it ends with one of these open, or closes one before those that were made from it. */
abstract class JniHandle(private val parent: JniHandle?) : AutoCloseable {
    init {
        OPEN += this
    }

    protected open fun destroy() {}

    final override fun close() {
        if (OPEN.any { it.parent === this }) Runtime.getRuntime().halt(3)
        if (OPEN.remove(this)) destroy()
    }

    private companion object {
        val OPEN = java.util.concurrent.CopyOnWriteArraySet<JniHandle>()

        init {
            Runtime.getRuntime().addShutdownHook(Thread { if (OPEN.isNotEmpty()) Runtime.getRuntime().halt(3) })
        }
    }
}

class Environment private constructor(options: Map<Option, String>) : JniHandle(null) {
    enum class Option { CompilerPluginLibraryDir, DispatchLibraryDir }

    internal val dispatchFolder = options[Option.DispatchLibraryDir]

    fun getAvailableAccelerators(): Set<Accelerator> = setOfNotNull(
        Accelerator.CPU,
        Accelerator.GPU.takeIf { System.getProperty("without_gpu") == null },
        Accelerator.NPU.takeIf { dispatchFolder != null },
    )

    companion object {
        fun create(options: Map<Option, String> = mapOf()) = Environment(options)
    }
}

class TensorBuffer internal constructor(model: CompiledModel, private val elements: () -> Int) : JniHandle(model) {
    internal var bytes = ByteArray(0)

    private fun view() = ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder())
    private fun fresh(size: Int) = ByteArray(size).also { bytes = it }.let { view() }

    fun writeInt(data: IntArray) { fresh(4 * data.size).asIntBuffer().put(data) }
    fun writeFloat(data: FloatArray) { fresh(4 * data.size).asFloatBuffer().put(data) }
    fun writeInt8(data: ByteArray) { fresh(data.size).put(data) }
    fun writeLong(data: LongArray) { fresh(8 * data.size).asLongBuffer().put(data) }

    // As in the JNI code, each reads as many of its own units as the tensor has elements.
    fun readInt() = IntArray(elements()).also { view().asIntBuffer().get(it) }
    fun readFloat() = FloatArray(elements()).also { view().asFloatBuffer().get(it) }
    fun readInt8() = ByteArray(elements()).also { view().get(it) }
    fun readLong() = LongArray(elements()).also { view().asLongBuffer().get(it) }
}

class CompiledModel private constructor(private val id: Int, private val delegateId: Int?, env: Environment) :
    JniHandle(env) {
    data class CpuOptions(
        val numThreads: Int? = null,
        val xnnPackFlags: Int? = null,
        val xnnPackWeightCachePath: String? = null,
    )

    data class GpuOptions(
        val constantTensorSharing: Boolean? = null,
        val precision: Precision? = null,
        val serializationDir: String? = null,
        val modelCacheKey: String? = null,
        val serializeProgramCache: Boolean? = null,
        val backend: Backend? = null,
    ) {
        enum class Precision { DEFAULT, FP16, FP32 }
        enum class Backend { AUTOMATIC, OPENCL, OPENGL }
    }

    data class QualcommOptions(val htpPerformanceMode: HtpPerformanceMode? = null) {
        enum class HtpPerformanceMode { DEFAULT, SUSTAINED_HIGH_PERFORMANCE, BURST, HIGH_PERFORMANCE }
    }

    class Options(internal val accelerators: Set<Accelerator>) {
        constructor(vararg accelerators: Accelerator) : this(setOf(*accelerators))

        var cpuOptions: CpuOptions? = null
        var gpuOptions: GpuOptions? = null
        var qualcommOptions: QualcommOptions? = null
    }

    private var elements = org.json.JSONObject()

    fun createInputBuffer(inputName: String, signature: String = "") = TensorBuffer(this) { 0 }
    fun createOutputBuffer(outputName: String, signature: String = "") = TensorBuffer(this) { elements.getInt(outputName) }

    fun run(inputs: Map<String, TensorBuffer>, outputs: Map<String, TensorBuffer>, signature: String = "") {
        val raw = inputs.mapValues { Base64.getEncoder().encodeToString(it.value.bytes) }
        val reply = call("run", "id" to id, "signature" to signature, "inputs" to raw)
        elements = reply.getJSONObject("elements")
        for ((name, buffer) in outputs) buffer.bytes = Base64.getDecoder().decode(reply.getJSONObject("outputs").getString(name))
    }

    override fun destroy() {
        for (part in listOfNotNull(id, delegateId)) call("close", "id" to part)
    }

    companion object {
        fun create(assetManager: AssetManager, assetName: String, options: Options, optionalEnv: Environment?) =
            create(options, checkNotNull(optionalEnv)) { assetManager.open(assetName).use { it.readBytes() } }

        fun create(filePath: String, options: Options, optionalEnv: Environment?) =
            create(options, checkNotNull(optionalEnv)) { File(filePath).readBytes() }

        private fun create(options: Options, env: Environment, read: () -> ByteArray): CompiledModel {
            val model = try { read() } catch (absent: IOException) { throw LiteRtException(6, "Failed to open asset.") }
            val asked = if (options.accelerators == setOf(Accelerator.NPU)) options.accelerators + Accelerator.CPU else options.accelerators
            // One that is not there is passed over without a word.
            val delegate = (asked intersect env.getAvailableAccelerators()).firstOrNull { it != Accelerator.CPU }?.name?.lowercase()
            val settings = options.gpuOptions?.run {
                mapOf(
                    "precision" to precision?.name, "forceBackend" to backend?.name, "cache" to serializationDir,
                    "token" to modelCacheKey, "serializeProgramCache" to serializeProgramCache,
                ).filterValues { it != null }
            }
            val delegateId = delegate?.let { call("create", "delegate" to it, "settings" to settings.orEmpty()).getInt("id") }
            try {
                val opened = call(
                    "open", "model" to Base64.getEncoder().encodeToString(model), "delegate" to delegate, "xnnpack" to true,
                    "threads" to options.cpuOptions?.numThreads, "accelerators" to asked.map { it.name },
                    "dispatch_folder" to env.dispatchFolder, "weight_cache" to options.cpuOptions?.xnnPackWeightCachePath,
                    "performance_mode" to options.qualcommOptions?.htpPerformanceMode?.name,
                )
                return CompiledModel(opened.getInt("id"), delegateId, env)
            } catch (failure: LiteRtException) {
                delegateId?.let { call("close", "id" to it) }
                throw failure
            }
        }
    }
}
