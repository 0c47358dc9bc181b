// The manifest, and the files beside it

import android.content.Context
import android.content.res.AssetManager
import android.os.Build
import java.io.File
import java.io.FileInputStream
import java.io.IOException
import java.io.InputStream
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.Channels
import java.nio.channels.FileChannel
import org.json.JSONException
import org.json.JSONObject

private const val NEWEST_SCHEMA_VERSION = 2

/** A shipped bundle: its files, and the parts of its manifest that apply to this phone. */
internal class Shipped(val context: Context, folder: String, private val pack: File?) {
    private val onDisk = folder.startsWith("/") && File(folder).isDirectory
    private val prefix = if (onDisk) "$folder/" else folder.trim('/').let { if (it.isEmpty()) it else "$it/" }
    private val manifest: JSONObject
    val text: String
    val model: JSONObject
    val plan: JSONObject
    val deviceClass: String?
    val chain: List<LitepickModel.Step>
    val trials: List<LitepickModel.Step>
    val generation: Generation?
    val decodeChain: List<LitepickModel.Step>
    val labels: List<String>?
    val classifier: JSONObject? get() = model.optJSONObject("classifier")
    val lengths: JSONObject? get() = model.optJSONObject("lengths")

    init {
        val name = "${prefix}manifest.json"
        try {
            text = file("manifest.json").open().bufferedReader().use { it.readText() }
            manifest = JSONObject(text.removePrefix("\uFEFF"))
            val version = manifest.getInt("schema_version")
            if (version !in 1..NEWEST_SCHEMA_VERSION) {
                throw LitepickModel.LoadException(
                    "$name has schema version $version, and this loader reads up to version $NEWEST_SCHEMA_VERSION. " +
                        "Use the loader that came with it."
                )
            }
            model = manifest.getJSONObject("model")
            labels = model.optJSONArray("labels")?.items()?.map { it.toString() }
            plan = manifest.getJSONObject("platforms").optJSONObject("android")
                ?: throw LitepickModel.LoadException("$name has no plan for android. Ship the folder dist/android.")
            val matched = deviceClassIn(plan)
            deviceClass = matched?.getString("name")
            chain = chainOf(plan)
            // A device class never inherits the platform's trials, because one of them may be denied on its phones.
            trials = (matched ?: plan).optJSONArray("trials")?.objects().orEmpty().map(::stepOf)
            generation = model.optJSONObject("generation")?.let(::Generation)
            decodeChain = generation?.let { chainOf(plan.getJSONObject("entry_points").getJSONObject(DECODE)) }.orEmpty()
        } catch (failure: IOException) {
            val place = if (onDisk) "" else " from the app's assets"
            throw LitepickModel.LoadException("Cannot read $name$place.", cause = failure)
        } catch (failure: JSONException) {
            // The exception's own message is left out, because it may quote the whole file.
            throw LitepickModel.LoadException("Cannot read $name as a litepick manifest.", cause = failure)
        }
    }

    fun artifactOf(step: LitepickModel.Step): JSONObject? =
        manifest.optJSONObject("artifacts")?.optJSONObject(step.artifact)

    fun file(path: String) = ShippedFile(prefix + path, context.assets.takeUnless { onDisk })

    /**
     * Lists the places where the artifact's file may be: beside the manifest, in an AI pack that was downloaded later,
     * or in an AI pack that was installed with the app.
     */
    fun placesOf(artifact: JSONObject): List<ShippedFile> {
        val inPack = artifact.opt("pack_asset") as? String
        return listOfNotNull(
            file(artifact.getString("path")),
            inPack?.let { name -> pack?.let { ShippedFile(File(it, name).path, null) } },
            inPack?.let { ShippedFile(it, context.assets) },
        )
    }

    /**
     * Returns the file that keeps what is known about `subject`. Its name changes with the OS build and with every
     * update of the app, which may bring another runtime, so either change starts afresh.
     */
    fun stateFile(subject: String): File {
        val installed = context.packageManager.getPackageInfo(context.packageName, 0).lastUpdateTime
        // The file is kept out of backups, because what was found on this phone may not hold on another.
        return File(context.noBackupFilesDir, "litepick/${sha256("$subject ${Build.FINGERPRINT} $installed")}")
    }
}

/** Returns the first of the plan's device classes that matches this phone, if any does. */
private fun deviceClassIn(plan: JSONObject) = plan.optJSONArray("device_classes")?.objects()?.firstOrNull { candidate ->
    candidate.getJSONObject("match").entries().all { holds(it.key, it.value) }
}

private fun chainOf(plan: JSONObject) = (deviceClassIn(plan) ?: plan).getJSONArray("chain").objects().map(::stepOf)

private fun stepOf(entry: JSONObject): LitepickModel.Step {
    val options = entry.optJSONObject("options")?.entries().orEmpty()
    return LitepickModel.Step(entry.optString("delegate"), entry.optString("artifact"), options).apply {
        requires = entry.optJSONObject("requires")?.entries().orEmpty()
        gpuBackend = entry.opt("gpu_backend") as? String
    }
}

/** A file among the app's assets, or a file on disk if `assets` is null. */
internal class ShippedFile(val path: String, val assets: AssetManager?) {
    fun open(): InputStream = assets?.open(path) ?: FileInputStream(path)

    fun map(): ByteBuffer {
        if (assets == null) {
            return FileInputStream(path).use { it.channel.map(FileChannel.MapMode.READ_ONLY, 0, it.channel.size()) }
        }
        return try {
            assets.openFd(path).use { entry ->
                entry.createInputStream().use {
                    it.channel.map(FileChannel.MapMode.READ_ONLY, entry.startOffset, entry.declaredLength)
                }
            }
        } catch (compressed: IOException) {
            // A compressed asset has no file descriptor to map, so all of it is read into memory.
            open().use { stream ->
                val buffer = ByteBuffer.allocateDirect(stream.available()).order(ByteOrder.nativeOrder())
                val channel = Channels.newChannel(stream)
                while (buffer.hasRemaining() && channel.read(buffer) >= 0) continue
                buffer.rewound()
            }
        }
    }
}
