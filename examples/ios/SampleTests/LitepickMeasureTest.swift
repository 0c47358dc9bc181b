// Measures the candidates of a litepick job inside the host app. The test is skipped if LitepickJob.bundle holds no
// job. This file is the same for every model: litepick's `app` runner writes the job and reads the result.

import Foundation
import Sample  // the app's module, which holds LitepickModel.swift
import XCTest

#if canImport(UIKit)
    import UIKit
#endif

final class LitepickMeasureTest: XCTestCase {
    private static let version = 1
    private static let thermalStates = ["nominal", "fair", "serious", "critical"]
    private var restingState = 0

    func testMeasure() throws {
        let folder = Bundle(for: Self.self).bundleURL.appendingPathComponent("LitepickJob.bundle")
        guard let text = try? Data(contentsOf: folder.appendingPathComponent("job.json")) else {
            throw XCTSkip("litepick has written no job")
        }
        let heading = try JSONDecoder().decode(Heading.self, from: text)
        let report = try Report(job: heading.id)
        var device = LitepickModel.Device.current.describe()
        device["cores"] = ProcessInfo.processInfo.activeProcessorCount
        try report.send(["event": "hello", "version": Self.version, "device": device])
        if heading.version == Self.version {
            #if canImport(UIKit)
                // The screen is kept on, because an app loses the GPU when the phone locks itself.
                DispatchQueue.main.async { UIApplication.shared.isIdleTimerDisabled = true }
            #endif
            try work(through: JSONDecoder().decode(Job.self, from: text), in: folder, report)
        }
        try report.send(["event": "end"])
    }

    /// Runs the job's tasks in order. It stops after a task hangs, or before a task that would exceed the time allowed
    /// for one launch. litepick then launches the test again for the remaining tasks.
    private func work(through job: Job, in folder: URL, _ report: Report) throws {
        let deadline = Date(timeIntervalSinceNow: job.launch_s)
        var lastOutputs = Data()
        for (position, task) in job.tasks.enumerated() {
            if position > 0 && Date(timeIntervalSinceNow: task.planned_s) > deadline { return }
            coolDown(for: task)
            // If no answer follows this event, litepick knows that this candidate crashed the app.
            try report.send(["event": "begin"])
            let work = Work(task, folder)
            var finished = false
            let log = try printed { finished = work.finishes() }
            var (answer, outputs) = finished ? (work.answer, work.outputs) : (["status": "timed_out"], Data())
            if answer["status"] as? String != "ok" { outputs = Data() }
            answer.merge(["event": "answer", "log": log, "same_outputs": outputs == lastOutputs]) { $1 }
            try report.send(answer, outputs == lastOutputs ? Data() : outputs)
            lastOutputs = outputs
            if !finished { return }
        }
    }

    /// Waits for the device to cool. iOS reports no temperature and its thermal state is coarse, so the job also asks
    /// for a fixed rest after a sustained run.
    private func coolDown(for task: Job.Task) {
        func state() -> Int { Self.thermalStates.firstIndex(of: LitepickModel.Device.current.thermalState) ?? 0 }
        guard task.stretches > 0 else { return }
        if task.rest_s > 0 { pause(task.rest_s) }
        let deadline = Date(timeIntervalSinceNow: task.max_cool_s)
        while state() > restingState && Date() < deadline { pause(0.5) }
        // A charging phone stays warm. Its present state becomes the resting state, so that the test does not wait for
        // it before every round.
        if task.stretches == 1 { restingState = state() }
    }

    /// Waits without blocking the main run loop, so that the app keeps running.
    private func pause(_ seconds: Double) {
        _ = XCTWaiter.wait(for: [XCTestExpectation(description: "a pause")], timeout: seconds)
    }

    /// Returns what is printed during `work`. The runtime reports on standard error which ops a delegate took, and on
    /// standard output which ops it refused.
    private func printed(by work: () -> Void) throws -> String {
        let file = FileManager.default.temporaryDirectory.appendingPathComponent("litepick-log.txt")
        try Data().write(to: file)
        let (log, streams) = (try FileHandle(forWritingTo: file), [STDOUT_FILENO, STDERR_FILENO])
        fflush(nil)
        let originals = streams.map { dup($0) }
        for stream in streams { dup2(log.fileDescriptor, stream) }
        work()
        for (original, stream) in zip(originals, streams) {
            dup2(original, stream)
            close(original)
        }
        return String(decoding: try Data(contentsOf: file).prefix(20_000), as: UTF8.self)
    }

    // The properties have the same names as the keys in job.json.
    private struct Heading: Decodable { let version: Int, id: String }
    private struct Job: Decodable {
        struct Task: Decodable {
            let step: Int, samples: [[String: String]], stateful: Bool
            let stretches: Int, seconds: Double, min_runs: Int, warm_up_s: Double
            let rest_s: Double, max_cool_s: Double, planned_s: Double, limit_s: Double
        }
        let launch_s: Double, tasks: [Task]
    }

    /// Runs one task. Read `answer` and `outputs` only if `finishes` returns true. The runtime is closed before that,
    /// because closing can crash too.
    private final class Work: @unchecked Sendable {
        private static let mostSamples = 1000
        private let task: Job.Task, folder: URL
        private var started = false
        private(set) var answer: [String: Any] = ["status": "ok"]
        private(set) var outputs = Data()

        init(_ task: Job.Task, _ folder: URL) { (self.task, self.folder) = (task, folder) }

        func finishes() -> Bool {
            let queue = DispatchQueue(label: "litepick", qos: .userInitiated, autoreleaseFrequency: .workItem)
            let done = XCTestExpectation(description: "the task")
            queue.async {
                do {
                    if self.task.stretches == 0 { try self.prove() } else { try self.time() }
                } catch {
                    self.answer = ["status": self.started ? "failed" : "not_started", "error": "\(error)"]
                }
            }
            queue.async {
                // The streams are flushed on this queue, because a hung runtime may hold a stream's lock and would
                // block the test's own thread.
                fflush(nil)
                done.fulfill()
            }
            return XCTWaiter.wait(for: [done], timeout: task.limit_s) == .completed
        }

        private func start() throws -> LitepickBench.Session {
            let bench = try LitepickBench(folder: folder)
            let session = try bench.start(bench.chain[task.step])
            started = true
            return session
        }

        private func inputs(_ files: [String: String]) throws -> [String: Data] {
            try files.mapValues { try Data(contentsOf: folder.appendingPathComponent($0)) }
        }

        /// Runs every sample and collects the outputs, so that litepick can check the candidate's accuracy.
        private func prove() throws {
            var sizes: [Int] = []
            // A stateful model gets a new interpreter for each sample, because nothing else resets its state.
            for group in task.stateful ? task.samples.map({ [$0] }) : [task.samples] {
                let session = try start()
                for sample in group {
                    let results = try session.run(inputs(sample))
                    for tensor in session.outputs {
                        sizes.append(results[tensor.name]?.count ?? 0)
                        outputs.append(results[tensor.name] ?? Data())
                    }
                }
            }
            answer["sizes"] = sizes
        }

        /// Times the candidate on the first sample. A stretch is one uninterrupted period of timing.
        private func time() throws {
            let sample = try inputs(task.samples[0])
            let session = try start()
            let warmUp = try session.time(sample, seconds: task.warm_up_s, minRuns: 1, maxRuns: Self.mostSamples)
            answer["warmup_ms"] = Array(warmUp.prefix(20))
            answer["load_ms"] = session.loadMs
            answer["memory_mb"] = session.memoryMb
            let began = Date()
            answer["stretches"] = try (0..<task.stretches).map { _ -> [String: Any] in
                let runs = try session.time(sample, seconds: task.seconds, minRuns: task.min_runs)
                let (kept, device) = (min(runs.count, Self.mostSamples), LitepickModel.Device.current)
                return [
                    "samples_ms": (0..<kept).map { runs[$0 * runs.count / kept] }, "runs": runs.count,
                    "seconds": max(Date().timeIntervalSince(began), 0),
                    "thermal_state": device.thermalState, "saving_power": device.isSavingPower,
                ]
            }
        }
    }

    /// Writes each record at once, in short lines with checksums, so that everything before a crash can be read. Each
    /// line is both printed, for xcodebuild to relay, and saved, for a device farm to fetch.
    private final class Report {
        private static let lineBytes = 720
        private let origin: String, file: FileHandle
        private var sent = 0

        init(job: String) throws {
            let documents = FileManager.default.urls(for: .documentDirectory, in: .userDomainMask)[0]
            let saved = documents.appendingPathComponent("litepick/litepick-result.txt")
            try FileManager.default.createDirectory(
                at: saved.deletingLastPathComponent(), withIntermediateDirectories: true)
            try Data().write(to: saved)
            file = try FileHandle(forWritingTo: saved)
            origin = "\(job) \(String(UInt32.random(in: 0 ... .max), radix: 16))"
        }

        func send(_ record: [String: Any], _ outputs: Data = Data()) throws {
            let data = try JSONSerialization.data(withJSONObject: record) + Data("\n".utf8) + outputs
            let parts = (data.count + Self.lineBytes - 1) / Self.lineBytes
            for part in 0..<parts {
                let piece = data.dropFirst(part * Self.lineBytes).prefix(Self.lineBytes).base64EncodedString()
                let body = "\(origin) \(sent) \(part) \(parts) \(piece)"
                let line = Data("<litepick \(body) \(adler32(body))>\n".utf8)
                for destination in [file, FileHandle.standardOutput] { destination.write(line) }
            }
            // A faulty driver may crash the whole device, not just the app.
            fsync(file.fileDescriptor)
            sent += 1
        }

        private func adler32(_ text: String) -> Int {
            var (low, high) = (1, 0)
            for byte in text.utf8 {
                low += Int(byte)
                high += low
            }
            return (high % 65521) << 16 | low % 65521
        }
    }
}
