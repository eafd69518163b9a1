// Sets up OpenTelemetry's SDK, which reads the resource and the exporter's settings from OTEL_*.
import { DiagLogLevel, diag } from '@opentelemetry/api';
import { setGlobalErrorHandler } from '@opentelemetry/core';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BatchSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Config } from '../../config/schema.js';
import type { RequestHead } from '../../core/message/request.js';
import type { Trace } from '../../core/message/trace.js';
import type { Route } from '../../core/routes.js';
import { manifest } from '../../support/manifest.js';
import { RequestTracer } from './request.js';
import { chosenBatches, chosenLimits, chosenSampler } from './settings.js';

const REPEAT_WARNING_MS = 60_000;

export interface Tracing {
  readonly trace: (head: RequestHead, route: Route) => Trace | undefined;
  /** Sends the spans that are still queued. */
  close(): Promise<void>;
}

export async function startSdk(protocol: 'http/protobuf' | 'http/json', config: Config, log: Logger): Promise<Tracing> {
  logSdkWarnings(log);
  const { OTLPTraceExporter } =
    protocol === 'http/json'
      ? await import('@opentelemetry/exporter-trace-otlp-http')
      : await import('@opentelemetry/exporter-trace-otlp-proto');
  const { version } = manifest;
  const provider = new TracerProvider({
    sampler: chosenSampler(),
    spanLimits: chosenLimits(),
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'oncegate', 'service.version': version }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor({ exporter: new OTLPTraceExporter(), ...chosenBatches() })],
  });
  const tracer = new RequestTracer(provider.getTracer('oncegate', version), config);
  return { trace: (head, route) => tracer.trace(head, route), close: () => provider.shutdown().catch(() => {}) };
}

/** A dead collector makes the SDK complain of every batch, so each kind of complaint is logged once a minute. */
function logSdkWarnings(log: Logger): void {
  const recent = new LRUCache<string, true>({ max: 64, ttl: REPEAT_WARNING_MS });
  const warn = (message: string, cause: string): void => {
    const kind = cause.replace(/\d+/g, '');
    if (recent.has(kind)) return;
    recent.set(kind, true);
    log.warn({ cause }, message);
  };
  const complain = (cause: string): void => warn('the tracing SDK has a warning', cause);
  const ignore = (): void => {};
  diag.setLogger({ error: complain, warn: complain, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);
  setGlobalErrorHandler((error) => {
    const cause = typeof error === 'string' ? error : error.message || String(error.code ?? error.name);
    warn('spans could not be sent to the collector', cause);
  });
}
