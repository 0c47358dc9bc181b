// Measures the candidates of a litepick job inside this app. The test is skipped if its assets hold no job. This file
// is the same for every app and model: litepick's `app` runner writes the job and reads the result.
package litepick

import android.content.Context
import android.content.res.AssetManager
import android.system.Os
import android.system.OsConstants
import android.util.Base64
import androidx.test.platform.app.InstrumentationRegistry
import java.io.ByteArrayOutputStream
import java.io.Closeable
import java.io.File
import java.io.FileDescriptor
import java.io.FileOutputStream
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.UUID
import java.util.concurrent.ExecutionException
import java.util.concurrent.FutureTask
import java.util.concurrent.TimeUnit
import java.util.concurrent.TimeoutException
import java.util.zip.Adler32
import kotlin.concurrent.thread
import org.json.JSONArray
import org.json.JSONObject
import org.junit.Assume.assumeTrue
import org.junit.Test

class LitepickMeasureTest {
    @Test
    fun measure() {
        val instrumentation = InstrumentationRegistry.getInstrumentation()
        val (app, assets) = instrumentation.targetContext to instrumentation.context.assets
        val text = runCatching { assets.open("$JOB/job.json").bufferedReader().use { it.readText() } }.getOrNull()
        assumeTrue("litepick has written no job", text != null)
        val job = JSONObject(text.orEmpty())
        Report(resultFolder(app), job.getString("id")).use { report ->
            val device = LitepickPhone(app).describe().put("cores", Runtime.getRuntime().availableProcessors())
            report.send(event("hello").put("version", VERSION).put("device", device))
            if (job.getInt("version") == VERSION) {
                val folder = File(app.cacheDir, JOB)
                try {
                    unpack(assets, job.getJSONArray("files"), folder)
                    Tasks(app, folder, report).run(job)
                } finally {
                    folder.deleteRecursively()
                }
            }
            report.send(event("end"))
        }
    }

    /**
     * Under Gradle, the result goes to the folder that Gradle names, which it fetches even after a crash. Otherwise it
     * goes to the app's media folder, which a device farm can read.
     */
    @Suppress("DEPRECATION")
    private fun resultFolder(app: Context) =
        InstrumentationRegistry.getArguments().getString("additionalTestOutputDir")?.let(::File)
            ?: app.externalMediaDirs.filterNotNull().first()

    private fun unpack(assets: AssetManager, names: JSONArray, folder: File) {
        folder.mkdirs()
        for (name in List(names.length(), names::getString)) {
            assets.open("$JOB/$name").use { from -> File(folder, name).outputStream().use { from.copyTo(it) } }
        }
    }

    private class Tasks(private val app: Context, private val folder: File, private val report: Report) {
        private val phone = LitepickPhone(app)
        private val bench by lazy { LitepickBench(app, folder.absolutePath) }
        private var restingCelsius = minOf(phone.batteryCelsius ?: 0.0, WARMEST_AT_REST_CELSIUS)
        private var restingState = 0
        private var lastOutputs = ByteArray(0)

        /**
         * Runs the job's tasks in order. It stops after a task hangs, or before a task that would exceed the time
         * allowed for one launch. litepick then launches the test again for the remaining tasks.
         */
        fun run(job: JSONObject) {
            val (tasks, deadline) = job.getJSONArray("tasks") to now() + job.getDouble("launch_s")
            for (position in 0 until tasks.length()) {
                val task = tasks.getJSONObject(position)
                if (position > 0 && now() + task.getDouble("planned_s") > deadline) return
                val work = Work(bench, folder, phone, task)
                coolDown(task)
                // If no answer follows this event, litepick knows that this candidate crashed the app.
                report.send(event("begin"))
                val log = File(folder, "log.txt")
                val answer = withStandardErrorIn(log) { work.answer() }.put("log", log.readText().take(LONGEST_LOG))
                val outputs = if (answer.getString("status") == "ok") work.outputs.toByteArray() else ByteArray(0)
                val repeated = outputs.contentEquals(lastOutputs)
                report.send(answer.put("same_outputs", repeated), if (repeated) ByteArray(0) else outputs)
                lastOutputs = outputs
                if (answer.getString("status") == "timed_out") return
            }
        }

        private fun coolDown(task: JSONObject) {
            fun state() = THERMAL_STATES.indexOf(phone.thermalState)
            fun isWarm() =
                state() > restingState || (phone.batteryCelsius ?: 0.0) > restingCelsius + task.getDouble("cool_within_c")
            if (task.getInt("stretches") == 0) return
            if (phone.batteryCelsius == null) Thread.sleep((1000 * task.getDouble("rest_s")).toLong())
            val deadline = now() + task.getDouble("max_cool_s")
            while (isWarm() && now() < deadline) Thread.sleep(POLL_MS)
            // A charging phone stays warm. Its present state becomes the resting state, so that the test does not wait
            // for it before every round.
            if (isWarm() && task.getInt("stretches") == 1) {
                restingState = maxOf(state(), 0)
                restingCelsius = phone.batteryCelsius ?: 0.0
            }
        }

        /**
         * Redirects standard error to `file` during `work`, because LiteRT reports there which ops each delegate took.
         * Logcat has the same lines, but they arrive late, and on some phones not at all.
         */
        private fun <T> withStandardErrorIn(file: File, work: () -> T): T {
            val original = Os.dup(FileDescriptor.err)
            val flags = OsConstants.O_WRONLY or OsConstants.O_CREAT or OsConstants.O_TRUNC
            val opened = Os.open(file.path, flags, OsConstants.S_IRWXU)
            Os.dup2(opened, OsConstants.STDERR_FILENO)
            try {
                return work()
            } finally {
                Os.dup2(original, OsConstants.STDERR_FILENO)
                listOf(original, opened).forEach(Os::close)
            }
        }
    }

    /** Runs one task. It closes the runtime before it answers, because closing can crash too. */
    private class Work(
        private val bench: LitepickBench,
        private val folder: File,
        private val phone: LitepickPhone,
        private val task: JSONObject,
    ) {
        val outputs = ByteArrayOutputStream()
        private val samples = task.getJSONArray("samples").let { List(it.length(), it::getJSONObject) }
        @Volatile private var started = false

        fun answer(): JSONObject {
            val work = FutureTask { if (task.getInt("stretches") == 0) prove() else time() }
            thread(isDaemon = true, block = work::run)
            return try {
                work.get((1000 * task.getDouble("limit_s")).toLong(), TimeUnit.MILLISECONDS).put("status", "ok")
            } catch (hang: TimeoutException) {
                event("answer").put("status", "timed_out")
            } catch (wrapped: ExecutionException) {
                val failure = wrapped.cause ?: wrapped
                event("answer").put("status", if (started) "failed" else "not_started")
                    .put("error", failure.message ?: failure.toString())
            }
        }

        private fun start() = bench.start(bench.chain[task.getInt("step")]).also { started = true }

        private fun inputs(files: JSONObject) = files.keys().asSequence().associateWith {
            ByteBuffer.wrap(File(folder, files.getString(it)).readBytes()).order(ByteOrder.nativeOrder())
        }

        /** Runs every sample and collects the outputs, so that litepick can check the candidate's accuracy. */
        private fun prove(): JSONObject {
            val sizes = JSONArray()
            // A stateful model gets a new interpreter for each sample, because nothing else resets its state.
            for (group in samples.chunked(if (task.getBoolean("stateful")) 1 else samples.size)) start().use { session ->
                for (results in group.map { session.run(inputs(it)) }) for (tensor in session.outputs) {
                    val buffer = results.getValue(tensor.name)
                    sizes.put(buffer.remaining())
                    outputs.write(ByteArray(buffer.remaining()).also { buffer.get(it) })
                }
            }
            return event("answer").put("sizes", sizes)
        }

        /** Times the candidate on the first sample. A stretch is one uninterrupted period of timing. */
        private fun time(): JSONObject {
            val inputs = inputs(samples.first())
            // If the previous task's garbage were collected later, this task would seem to use less memory.
            System.gc()
            return start().use { session ->
                val warmUp = session.time(inputs, task.getDouble("warm_up_s"), maxRuns = MOST_SAMPLES)
                val answer = event("answer").put("load_ms", session.loadMs).put("memory_mb", session.memoryMb)
                val began = now()
                val stretches = List(task.getInt("stretches")) {
                    val runs = session.time(inputs, task.getDouble("seconds"), task.getInt("min_runs"))
                    val kept = minOf(runs.size, MOST_SAMPLES)
                    JSONObject()
                        .put("samples_ms", JSONArray(List(kept) { runs[(it.toLong() * runs.size / kept).toInt()] }))
                        .put("runs", runs.size)
                        .put("seconds", now() - began)
                        .put("thermal_state", phone.thermalState)
                        .put("temperature_c", phone.batteryCelsius)
                        .put("saving_power", phone.isSavingPower)
                }
                answer.put("warmup_ms", JSONArray(warmUp.take(MOST_WARM_UPS))).put("stretches", JSONArray(stretches))
            }
        }
    }

    /**
     * Writes each record to disk at once, in short lines with checksums, so that everything before a crash can be read.
     */
    private class Report(folder: File, job: String) : Closeable {
        private val file = FileOutputStream(File(folder.apply { mkdirs() }, "litepick-result.txt"))
        private val origin = "$job ${UUID.randomUUID().toString().take(8)}"
        private var sent = 0

        fun send(record: JSONObject, outputs: ByteArray = ByteArray(0)) {
            val data = "$record\n".toByteArray() + outputs
            val parts = (data.size + LINE_BYTES - 1) / LINE_BYTES
            for (part in 0 until parts) {
                val piece = data.copyOfRange(part * LINE_BYTES, minOf((part + 1) * LINE_BYTES, data.size))
                val body = "$origin $sent $part $parts ${Base64.encodeToString(piece, Base64.NO_WRAP)}"
                file.write("<litepick $body ${Adler32().apply { update(body.toByteArray()) }.value}>\n".toByteArray())
            }
            // A faulty driver may crash the whole phone, not just the app.
            file.fd.sync()
            sent += 1
        }

        override fun close() = file.close()
    }

    private companion object {
        const val VERSION = 1
        const val JOB = "litepick-job"
        const val LINE_BYTES = 720
        const val LONGEST_LOG = 20_000
        const val MOST_SAMPLES = 1000
        const val MOST_WARM_UPS = 20
        const val POLL_MS = 500L
        const val WARMEST_AT_REST_CELSIUS = 33.0
        val THERMAL_STATES = listOf("nominal", "fair", "serious", "critical")

        fun event(name: String): JSONObject = JSONObject().put("event", name)

        fun now() = System.nanoTime() / 1e9
    }
}
