// LiteRT 1: delegates

import android.os.Build
import org.json.JSONObject
import org.tensorflow.lite.Delegate
import org.tensorflow.lite.gpu.GpuDelegate
import org.tensorflow.lite.gpu.GpuDelegateFactory
import org.tensorflow.lite.nnapi.NnApiDelegate

private val OPTIONS_OF = mapOf(
    "cpu" to setOf("threads"),
    "xnnpack" to setOf("threads", "allow_fp16"),
    "gpu" to setOf("threads", "allow_fp16", "sustained_speed"),
    "nnapi" to setOf("threads", "allow_fp16", "accelerator", "execution_preference", "max_partitions"),
)

// Kotlin cannot set this option. A file gets fp16 on the CPU through its own metadata instead.
private val NO_SWITCH = setOf("xnnpack" to "allow_fp16")

private fun Shipped.openRunner(step: LitepickModel.Step, artifact: JSONObject): Runner {
    fun on(delegate: Delegate) = InterpreterRunner(this, step, artifact, delegate) { it.addDelegate(delegate) }
    return when (step.delegate) {
        "gpu" -> try {
            on(Gpu.create(step, cacheOf(step, artifact)))
        } catch (failure: IllegalArgumentException) {
            // OpenCL fails when it cannot write its cache, as on a full disk, so the second try uses no cache.
            on(Gpu.create(step, null))
        }
        "nnapi" -> on(Nnapi.create(step, cacheOf(step, artifact)))
        else -> InterpreterRunner(this, step, artifact)
    }
}

// Each delegate is created in a class of its own, so that a missing library fails only the steps that need it.
private object Gpu {
    fun create(step: LitepickModel.Step, cache: DelegateCache?): Delegate {
        val preference =
            if (step.option("sustained_speed")) GpuDelegateFactory.Options.INFERENCE_PREFERENCE_SUSTAINED_SPEED
            else GpuDelegateFactory.Options.INFERENCE_PREFERENCE_FAST_SINGLE_ANSWER
        val settings = GpuDelegateFactory.Options()
            .setPrecisionLossAllowed(step.option("allow_fp16"))
            .setQuantizedModelsAllowed(true)
            .setInferencePreference(preference)
        // Unless a backend is forced, LiteRT may fall back from OpenCL to OpenGL, whose speed was not measured.
        when (step.gpuBackend) {
            "opencl" -> settings.setForceBackend(GpuDelegateFactory.Options.GpuBackend.OPENCL)
            "opengl" -> settings.setForceBackend(GpuDelegateFactory.Options.GpuBackend.OPENGL)
        }
        cache?.let { settings.setSerializationParams(it.folder, it.token) }
        return GpuDelegate(settings)
    }
}

private object Nnapi {
    fun create(step: LitepickModel.Step, cache: DelegateCache): Delegate {
        val preference = when (val name = step.option<String>("execution_preference")) {
            "fast_single_answer" -> NnApiDelegate.Options.EXECUTION_PREFERENCE_FAST_SINGLE_ANSWER
            "sustained_speed" -> NnApiDelegate.Options.EXECUTION_PREFERENCE_SUSTAINED_SPEED
            "low_power" -> NnApiDelegate.Options.EXECUTION_PREFERENCE_LOW_POWER
            else -> error("this loader cannot apply execution_preference=$name")
        }
        val settings = NnApiDelegate.Options()
            .setAllowFp16(step.option("allow_fp16"))
            .setExecutionPreference(preference)
            .setMaxNumberOfDelegatedPartitions(step.option("max_partitions"))
            .setUseNnapiCpu(false)
            .setCacheDir(cache.folder)
            .setModelToken(cache.token)
        step.option<String?>("accelerator")?.let {
            // Before API 29, Android would silently ignore the accelerator's name.
            check(Build.VERSION.SDK_INT >= 29) { "this loader cannot apply accelerator=$it before API 29" }
            settings.setAcceleratorName(it)
        }
        return NnApiDelegate(settings)
    }
}
