/** Mends a widget that anywidget has cut off from the kernel, because the browser was busy. */

type Handler = (message: object) => Promise<void>;

/** The model that Jupyter's widget manager holds, of which anywidget shows only a part. */
export interface ManagedModel {
  comm_live?: boolean;
  comm?: { on_msg(handler: Handler): void; send(data: object, callbacks: object): void };
  _handle_comm_msg: Handler;
}

const NO_MESSAGE = { content: { data: {} } };

/**
 * anywidget holds each message back until the script has loaded. If that takes over two seconds, it
 * rejects every message from then on, though it still draws the widget. The script has loaded by
 * now, so the messages can go straight to the class below anywidget's.
 */
export async function hearTheKernel(model: ManagedModel): Promise<void> {
  try {
    await model._handle_comm_msg(NO_MESSAGE);
  } catch {
    const widgetModel: ManagedModel = Object.getPrototypeOf(Object.getPrototypeOf(model));
    model._handle_comm_msg = widgetModel._handle_comm_msg.bind(model);
    model.comm?.on_msg(model._handle_comm_msg);
    // What Python has set since the widget opened was lost.
    model.comm?.send({ method: "request_state" }, {});
  }
}
